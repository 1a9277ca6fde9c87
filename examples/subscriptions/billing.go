package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

const (
	trialLength = 14 * 24 * time.Hour
	paymentTerm = 7 * 24 * time.Hour
)

// Plan is what a customer pays each month.
type Plan struct {
	Cents int `json:"cents"`
}

// Billing runs subscriptions with no table and no nightly job. This file is all that it takes.
type Billing struct {
	trials  *scheduler.Kind[Plan]   // The key is the customer.
	bills   *scheduler.Kind[Plan]   // The key is the customer.
	dunning *scheduler.Kind[string] // The key is the invoice, and the payload is the customer.
	mail    *Mailer
}

// NewBilling bills for as long as the scheduler is in Run.
func NewBilling(s *scheduler.Scheduler, mail *Mailer) (b *Billing, err error) {
	b = &Billing{mail: mail}
	if b.trials, err = scheduler.Define[Plan](s, "convert"); err != nil {
		return nil, err
	}
	if b.bills, err = scheduler.Define[Plan](s, "bill"); err != nil {
		return nil, err
	}
	if b.dunning, err = scheduler.Define[string](s, "remind"); err != nil {
		return nil, err
	}
	return b, errors.Join(b.trials.Handle(b.convert), b.bills.Handle(b.bill), b.dunning.Handle(b.remind))
}

// StartTrial begins a trial, which becomes a subscription unless it is cancelled.
func (b *Billing) StartTrial(ctx context.Context, customer string, plan Plan) (action.Outcome, error) {
	result, err := b.trials.Schedule(ctx, customer, plan, scheduler.After(trialLength))
	return result.Outcome, err
}

// convert bills from the trial's end. After an outage, every month that was missed is still billed.
func (b *Billing) convert(ctx context.Context, job *scheduler.Job[Plan]) error {
	end := job.DueAt
	monthly := scheduler.EveryMonths(1, scheduler.From(end))
	// With this stamp the handler is safe to repeat, and a later cancel wins even if it arrives first.
	_, err := b.bills.Schedule(ctx, job.Key, job.Payload, monthly, scheduler.IssuedAt(end))
	return err
}

func (b *Billing) bill(ctx context.Context, job *scheduler.Job[Plan]) error {
	invoice := job.Key + "-" + job.DueAt.Format(time.DateOnly)
	b.mail.Send(job.Action.BusinessKey(), job.Key, fmt.Sprintf("invoice %s for %d cents", invoice, job.Payload.Cents))
	// The id makes a repeat of this handler harmless.
	_, err := b.dunning.Schedule(ctx, invoice, job.Key, scheduler.After(paymentTerm), scheduler.ID(invoice))
	return err
}

func (b *Billing) remind(_ context.Context, job *scheduler.Job[string]) error {
	b.mail.Send(job.Action.BusinessKey(), job.Payload, "reminder of "+job.Key)
	return nil
}

// Paid takes an invoice's reminder back. The seal also covers one that is not scheduled yet.
func (b *Billing) Paid(ctx context.Context, invoice string) (action.Outcome, error) {
	result, err := b.dunning.Cancel(ctx, invoice, scheduler.Seal())
	return result.Outcome, err
}

// SkipMonth leaves out the bill that is due at that instant, which may be months ahead.
func (b *Billing) SkipMonth(ctx context.Context, customer string, dueAt time.Time) (action.Outcome, error) {
	result, err := b.bills.Skip(ctx, customer, dueAt)
	return result.Outcome, err
}

// Cancel ends a trial or a subscription. No bill that is due after the click goes out.
func (b *Billing) Cancel(ctx context.Context, customer string, clickedAt time.Time) (action.Outcome, error) {
	trial, err := b.trials.Cancel(ctx, customer, scheduler.IssuedAt(clickedAt))
	if err != nil || trial.Outcome == action.Cancelled {
		return trial.Outcome, err
	}
	subscription, err := b.bills.Cancel(ctx, customer, scheduler.IssuedAt(clickedAt))
	if subscription.SeriesEnded {
		return action.Cancelled, err
	}
	return subscription.Outcome, err
}
