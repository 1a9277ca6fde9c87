package main

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

// Mail is the payload of a send.
type Mail struct {
	Text string `json:"text"`
}

// Outbox holds each mail back for a window, in which it can be edited or undone.
// This file is all that a mail service needs.
type Outbox struct {
	sends  *scheduler.Kind[Mail]
	window time.Duration
}

// NewOutbox delivers to the inbox for as long as the scheduler is in Run.
func NewOutbox(s *scheduler.Scheduler, window time.Duration, inbox *Inbox) (*Outbox, error) {
	sends, err := scheduler.Define[Mail](s, "send")
	if err != nil {
		return nil, err
	}
	// A handler may run again after a crash. The business key makes that harmless.
	deliver := func(_ context.Context, job *scheduler.Job[Mail]) error {
		messageID := inbox.Put(job.Action.BusinessKey(), job.Payload)
		return job.SetOutput(messageID)
	}
	// This runs if an undo was clicked in time, but arrived after the mail had gone.
	recall := func(_ context.Context, job *scheduler.Job[Mail]) error {
		inbox.Remove(job.Action.BusinessKey())
		return nil
	}
	return &Outbox{sends: sends, window: window}, sends.HandleWithUndo(deliver, recall)
}

// Send starts a mail's window at the user's click.
func (o *Outbox) Send(ctx context.Context, mailID string, mail Mail, clickedAt time.Time) (scheduler.ScheduleResult, error) {
	return o.sends.Schedule(ctx, mailID, mail, scheduler.After(o.window), scheduler.IssuedAt(clickedAt))
}

// Undo takes a mail back. The time of the click decides, not the time at which it arrives.
func (o *Outbox) Undo(ctx context.Context, mailID string, clickedAt time.Time) (action.Outcome, error) {
	result, err := o.sends.Cancel(ctx, mailID, scheduler.IssuedAt(clickedAt))
	return result.Outcome, err
}

// Edit changes a mail's text, and leaves its window as it is. The answer is
// final: after "updated" the old text never goes out, and after "too_late" the new one never does.
func (o *Outbox) Edit(ctx context.Context, mailID, text string) (action.Outcome, error) {
	result, err := o.sends.Update(ctx, mailID, func(mail *Mail) error {
		mail.Text = text
		return nil
	})
	return result.Outcome, err
}

// Await returns how a send ended, and the id that the mail server gave to the mail, if it went out.
func (o *Outbox) Await(ctx context.Context, send action.Action) (state action.State, messageID string, err error) {
	final, err := o.sends.Await(ctx, send.Key, send.ID, scheduler.Output(&messageID))
	return final.State, messageID, err
}
