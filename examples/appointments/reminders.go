package main

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/scheduler"
)

const (
	notice      = 24 * time.Hour
	surveyDelay = 2 * time.Hour
)

// Appointment is a visit to a clinic. Clinics number their appointments and patients themselves.
type Appointment struct {
	Clinic  string    `json:"clinic"`
	ID      string    `json:"id"`
	Patient string    `json:"patient"`
	At      time.Time `json:"at"`
}

// key has the clinic in it, because the tenant is no part of a key.
func (a Appointment) key() string { return a.Clinic + "/" + a.ID }

// patientTag has the clinic in it, because a tag reaches across tenants.
func patientTag(clinic, patient string) string { return "patient:" + clinic + "/" + patient }

// Reminders texts a patient the day before an appointment, and asks afterwards how it went. This file is all that it takes.
type Reminders struct {
	scheduler       *scheduler.Scheduler
	before, surveys *scheduler.Kind[Appointment]
	provider        *Provider
}

// NewReminders sends texts for as long as the scheduler is in Run.
func NewReminders(s *scheduler.Scheduler, provider *Provider) (r *Reminders, err error) {
	r = &Reminders{scheduler: s, provider: provider}
	if r.before, err = scheduler.Define[Appointment](s, "remind"); err != nil {
		return nil, err
	}
	if r.surveys, err = scheduler.Define[Appointment](s, "survey"); err != nil {
		return nil, err
	}
	// Both kinds share the provider's limit, in every process. The clinics take turns with no further setting.
	limit := scheduler.SharedRate("texts", 1, time.Second)
	return r, errors.Join(r.before.Handle(r.remind, limit), r.surveys.Handle(r.survey, limit))
}

// Book schedules an appointment's texts. To move it, book it again: a schedule replaces the one that its key has waiting.
func (r *Reminders) Book(ctx context.Context, a Appointment) error {
	labels := []scheduler.ScheduleOption{scheduler.Tenant(a.Clinic), scheduler.Tags(patientTag(a.Clinic, a.Patient))}
	if _, err := r.before.Schedule(ctx, a.key(), a, scheduler.At(a.At.Add(-notice)), labels...); err != nil {
		return err
	}
	_, err := r.surveys.Schedule(ctx, a.key(), a, scheduler.At(a.At.Add(surveyDelay)), labels...)
	return err
}

func (r *Reminders) remind(_ context.Context, job *scheduler.Job[Appointment]) error {
	return r.send(job, "see you on "+job.Payload.At.Format("2 Jan at 15:04"))
}

func (r *Reminders) survey(_ context.Context, job *scheduler.Job[Appointment]) error {
	return r.send(job, "how was your visit?")
}

func (r *Reminders) send(job *scheduler.Job[Appointment], text string) error {
	r.provider.Send(job.Action.BusinessKey(), job.Tenant, job.Payload.Patient, text)
	return nil
}

// Held lists the first page of what is held about a patient, of every kind.
func (r *Reminders) Held(ctx context.Context, clinic, patient string) ([]scheduler.ListedAction, error) {
	page, err := r.scheduler.List(ctx, scheduler.Query{Selector: scheduler.Selector{Tag: patientTag(clinic, patient)}})
	return page.Actions, err
}

// Erase stops a patient's texts, and returns once their payloads are gone. It needs no table of the patient's keys.
func (r *Reminders) Erase(ctx context.Context, clinic, patient string) error {
	operation, err := r.scheduler.EraseAll(ctx, scheduler.Selector{Tag: patientTag(clinic, patient)})
	if err == nil {
		_, err = r.scheduler.AwaitOperation(ctx, operation.ID)
	}
	return err
}
