package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

// User is someone who gets mail. The zone says when it is night for them.
type User struct {
	Name string
	Zone string
}

// Message is a mail, or one line of a digest.
type Message struct {
	To   string `json:"to"`
	Text string `json:"text"`
}

// Notifier decides when each mail goes out. This file is all that it takes.
type Notifier struct {
	comments, offers, resets, carts *scheduler.Kind[Message]
	mailer                          *Mailer
}

// NewNotifier sends mail for as long as the scheduler is in Run.
func NewNotifier(s *scheduler.Scheduler, mailer *Mailer) (*Notifier, error) {
	var errs []error
	define := func(name string, defaults ...scheduler.KindOption) *scheduler.Kind[Message] {
		kind, err := scheduler.Define[Message](s, name, defaults...)
		errs = append(errs, err)
		return kind
	}
	// The hours are the same for everyone. Each schedule gives the user's zone.
	daytime := scheduler.Window("08:00-20:00")
	n := &Notifier{
		comments: define("comments", daytime, scheduler.Mode(action.ModeDigest), scheduler.MaxWait(time.Hour)),
		offers:   define("offer", daytime, scheduler.Priority(action.PriorityLow)),
		resets:   define("password-reset", scheduler.Priority(action.PriorityHigh)),
		carts:    define("abandoned-cart", daytime),
		mailer:   mailer,
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	// The kinds share the provider's limit, so the priorities count across them.
	limit := scheduler.SharedRate("mail", 1, time.Second)
	return n, errors.Join(
		n.comments.HandleDigest(n.sendDigest, limit),
		n.offers.Handle(n.send, limit),
		n.resets.Handle(n.send, limit),
		n.carts.Handle(n.send, limit),
	)
}

// Commented adds a comment to the user's digest, which is due after 15 quiet minutes, or an hour at the latest.
func (n *Notifier) Commented(ctx context.Context, to User, commentID, text string) error {
	_, err := n.comments.Schedule(ctx, to.Name, Message{to.Name, text}, scheduler.After(15*time.Minute),
		scheduler.ItemID(commentID), scheduler.WindowZone(to.Zone))
	return err
}

// CommentDeleted takes a comment out of the digest, and reports whether it is mailed all the same.
func (n *Notifier) CommentDeleted(ctx context.Context, to User, commentID string) (mailed bool, err error) {
	result, err := n.comments.Cancel(ctx, to.Name, scheduler.ItemID(commentID))
	return result.WillRun(), err
}

// Offer sends an offer as soon as it is daytime for the user, and returns when that is.
// It replaces one that is still waiting for the morning.
func (n *Notifier) Offer(ctx context.Context, to User, text string) (time.Time, error) {
	result, err := n.offers.Schedule(ctx, to.Name, Message{to.Name, text}, scheduler.After(0),
		scheduler.WindowZone(to.Zone))
	return result.Action.DueAt, err
}

// ResetPassword sends its mail at any hour, ahead of the others.
func (n *Notifier) ResetPassword(ctx context.Context, to User) error {
	_, err := n.resets.Schedule(ctx, to.Name, Message{to.Name, "Reset your password"}, scheduler.After(0))
	return err
}

// CartChanged starts the reminders anew: a sequence replaces the steps that its key has waiting.
func (n *Notifier) CartChanged(ctx context.Context, to User) error {
	reminders := scheduler.Sequence(
		scheduler.After(time.Hour),
		n.carts.Step(scheduler.After(24*time.Hour), Message{to.Name, "Your cart is still here"}),
		n.carts.Step(scheduler.After(72*time.Hour), Message{to.Name, "Take 10% off your cart"}),
	)
	_, err := n.carts.Schedule(ctx, to.Name, Message{to.Name, "You left something in your cart"}, reminders,
		scheduler.WindowZone(to.Zone))
	return err
}

// CheckedOut stops all the reminders that remain.
func (n *Notifier) CheckedOut(ctx context.Context, user User) error {
	_, err := n.carts.Cancel(ctx, user.Name, scheduler.Reason("checked out"))
	return err
}

func (n *Notifier) send(_ context.Context, job *scheduler.Job[Message]) error {
	n.mailer.Send(job.Action.BusinessKey(), job.Payload.To, job.Payload.Text)
	return nil
}

func (n *Notifier) sendDigest(_ context.Context, job *scheduler.Job[[]Message]) error {
	var lines []string
	for _, comment := range job.Payload {
		lines = append(lines, comment.Text)
	}
	n.mailer.Send(job.Action.BusinessKey(), job.Key, "new comments: "+strings.Join(lines, " / "))
	return nil
}
