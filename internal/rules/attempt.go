package rules

import (
	"cmp"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/input"
)

var (
	// ErrNothingDue is the answer to a [Start] when no action may run.
	ErrNothingDue = errors.New("unless: no action is due")
	// ErrNotCaughtUp is the answer to a [Start] when the action that is due may have a cancel that has yet to be read.
	ErrNotCaughtUp = errors.New("unless: the kind's sources have not been read past the action's fire time")
	// ErrLeaseLost says that an attempt no longer belongs to the worker that claimed it.
	ErrLeaseLost = errors.New("unless: the lease on this attempt is lost")
)

// Attempt is a claimed run of an action's handler, or of its undo.
type Attempt struct {
	Action action.Action
	// Undo says that it is the undo that runs.
	Undo bool
	// Stopping says that a cancel has asked the attempt to end.
	Stopping   bool
	LeaseUntil time.Time
	// PayloadSeq, ProgressSeq and OutputSeq name the records that hold those bytes. No progress or output is 0.
	PayloadSeq, ProgressSeq, OutputSeq uint64
	// Items says where the payloads of a digest are.
	Items []ItemPointer
	// HistorySeq names the record that has the event which scheduled the action.
	HistorySeq uint64
	// ProgressEncoded says that a codec made the progress.
	ProgressEncoded bool
	// Last says that no attempt follows if this one fails.
	Last bool
}

// Attempt returns the attempt that holds this claim.
func (t Timeline) Attempt(claim string) (Attempt, bool) {
	e := t.claimed(claim)
	if e == nil {
		return Attempt{}, false
	}
	return Attempt{
		Action:          t.view(e),
		Undo:            e.State == action.StateCompensating,
		Stopping:        e.Stopping,
		LeaseUntil:      e.Lease.Until,
		PayloadSeq:      e.PayloadSeq,
		ProgressSeq:     e.ProgressSeq,
		OutputSeq:       e.OutputSeq,
		Items:           pointersTo(e.items()),
		HistorySeq:      cmp.Or(e.HistorySeq, e.PayloadSeq),
		ProgressEncoded: e.ProgressEncoded,
		Last:            e.Lease.Last,
	}, true
}

func (t Timeline) claimed(claim string) *entry {
	return t.first(func(e *entry) bool { return e.Lease != nil && e.Lease.Claim == claim })
}

// Start is a worker's command to claim the action that is due.
type Start struct {
	// Claim is unique to this attempt.
	Claim string
	Lease time.Duration
	// Undoable says that the worker has an undo for the kind.
	Undoable bool
	// MaxAttempts is 0 for no limit.
	MaxAttempts int
	// The wait after a failure doubles from MinBackoff to MaxBackoff. Jitter,
	// a random number from 0 to 1, shortens it by up to a tenth.
	MinBackoff, MaxBackoff time.Duration
	Jitter                 float64
	// Checked is the newest record whose actions the caller has compared with the operations on their labels.
	// The claim of an action that a later record stamped gets [ErrUnchecked].
	Checked uint64
	// CaughtUp is the time up to which the kind's sources have been read, or zero if it has none.
	// The claim of a waiting action that became due after it gets [ErrNotCaughtUp].
	CaughtUp time.Time
}

// horizon is the latest time at which an action that starts now may have become due.
func (s Start) horizon(now time.Time) time.Time {
	if s.CaughtUp.IsZero() || s.CaughtUp.After(now) {
		return now
	}
	return s.CaughtUp
}

func (s Start) validate(time.Time) error { return input.ValidateClaim(s.Claim) }

func (s Start) decide(d *decider) error {
	if err := d.postpone(); err != nil {
		return err
	}
	// Behind an action that runs or retries, the series waits. It catches up once, when its turn has come.
	if e := d.Timeline.next(); e != nil && e == d.Timeline.nextOccurrence() {
		if err := d.catchUp(s.horizon(d.now)); err != nil {
			return err
		}
	}
	e := d.Timeline.next()
	if e == nil || d.now.Before(e.readyAt()) {
		if len(d.Events) > 0 {
			return nil // Nothing starts, but the events of missed and postponed actions must still be stored.
		}
		return ErrNothingDue
	}
	if e.StampSeq > s.Checked {
		return ErrUnchecked
	}
	if e.State == action.StateWaiting && e.readyAt().After(s.horizon(d.now)) {
		return ErrNotCaughtUp
	}
	attempt := e.Spent + 1
	started := Event{Type: action.CompensationStarted, ActionID: e.ID, Attempt: attempt, Lease: &Lease{
		Claim:   s.Claim,
		Until:   d.after(s.Lease),
		Last:    s.MaxAttempts > 0 && attempt >= s.MaxAttempts,
		Backoff: s.backoff(attempt),
	}}
	if e.State != action.StateCompensating {
		started.Type = action.TaskStarted
		started.Undo = s.Undoable && !e.UndoEnded
	}
	d.emit(started)
	return nil
}

func (s Start) backoff(attempt int) time.Duration {
	wait := backoff.Doubled(s.MinBackoff, min(s.MaxBackoff, input.MaxSpan), attempt-1)
	return (wait - time.Duration(float64(wait)*s.Jitter/10)).Truncate(time.Microsecond)
}

// Progress is a worker's command to renew its lease, and perhaps save progress.
type Progress struct {
	Claim string
	Lease time.Duration
	// Data replaces the saved progress, unless it is nil.
	Data []byte
	// Encoded says that a codec made Data.
	Encoded bool
	// EndUndo ends the chance to undo. It has no effect on an attempt that is
	// stopping, since a caller may have been promised the undo.
	EndUndo bool
}

func (p Progress) validate(time.Time) error { return input.ValidateProgress(p.Data, p.Encoded) }

func (p Progress) decide(d *decider) error {
	e := d.Timeline.claimed(p.Claim)
	if e == nil {
		return ErrLeaseLost
	}
	lease := *e.Lease
	lease.Until = d.after(p.Lease)
	d.Data = p.Data
	d.emit(Event{
		Type:     action.TaskProgressed,
		ActionID: e.ID,
		Lease:    &lease,
		Saved:    p.Data != nil,
		Encoded:  p.Encoded,
		EndsUndo: p.EndUndo && e.State == action.StateStarted && !e.Stopping,
	})
	return nil
}

// Ending says how an attempt ended.
type Ending string

// The endings. All but success appear as an event's reason.
const (
	EndSuccess   Ending = "success"
	EndError     Ending = "error"
	EndPermanent Ending = "permanent"
	EndSnooze    Ending = "snooze"
	EndShutdown  Ending = "shutdown"
	EndLost      Ending = "lost"
)

func (e Ending) spendsAttempt() bool { return e == EndError || e == EndLost }

// Finish is a worker's command to record how its attempt ended.
type Finish struct {
	Claim  string
	Ending Ending
	// Error is what went wrong, or the cause of a snooze.
	Error string
	// Snooze is the wait that the handler asked for.
	Snooze time.Duration
	// Output is kept only if the attempt completes the action.
	Output Output
}

func (f Finish) validate(time.Time) error {
	if err := input.ValidateOutput(f.Output.Data, f.Output.Encoded); err != nil {
		return err
	}
	switch f.Ending {
	case EndSuccess, EndError, EndPermanent, EndSnooze, EndShutdown, EndLost:
		return nil
	}
	return input.Refuse("ending", "%.32q is unknown", f.Ending)
}

func (f Finish) decide(d *decider) error {
	e := d.Timeline.claimed(f.Claim)
	if e == nil {
		return ErrLeaseLost
	}
	f.end(d, e)
	return d.postponeAction(e)
}

// end records how an attempt ended: completed, failed for good, or deferred to another attempt.
func (f Finish) end(d *decider, e *entry) {
	completed, failed, deferred := action.TaskCompleted, action.TaskFailed, action.TaskDeferred
	undoing := e.State == action.StateCompensating
	if undoing {
		completed, failed, deferred = action.CompensationCompleted, action.CompensationFailed, action.CompensationDeferred
	}
	ended := Event{ActionID: e.ID, Attempt: e.Attempt, Reason: string(f.Ending), Error: input.Clip(f.Error)}
	if f.Ending == EndSnooze {
		ended.Error = input.ClipTo(f.Error, input.MaxSnoozeCauseBytes)
	}
	thenUndo := e.Undoable && !undoing
	switch {
	case f.Ending == EndSuccess:
		ended.Type = completed
		ended.Reason = ""
		thenUndo = e.UndoAsked
		if !undoing {
			f.Output.storeWith(d, &ended)
		}
	case e.Stopping:
		ended.Type = action.TaskAborted
	case f.Ending == EndPermanent || f.Ending.spendsAttempt() && e.Lease.Last:
		ended.Type = failed
	case f.Ending.spendsAttempt():
		ended.Type = deferred
		ended.NextAt = d.backoffEnd(e)
		thenUndo = false
	default:
		ended.Type = deferred
		ended.NextAt = d.after(f.Snooze)
		thenUndo = false
	}
	d.emit(ended)
	if thenUndo {
		d.emit(Event{Type: action.CompensationRequested, ActionID: e.ID})
	}
	d.expire() // The attempt may have run past the deadline.
}

// Upkeep is the command for what falls due and needs no handler: it gives up
// missed actions, takes back lapsed leases, and postpones what is outside its window.
type Upkeep struct{}

func (Upkeep) validate(time.Time) error { return nil }

func (Upkeep) decide(d *decider) error {
	for e := range d.entries {
		if e.Lease != nil && !d.now.Before(e.Lease.Until) {
			Finish{Ending: EndLost, Error: "the worker stopped renewing its lease"}.end(d, e)
		}
	}
	return d.postpone()
}

func (d *decider) after(wait time.Duration) time.Time {
	return roundUp(d.now.Add(min(max(wait, 0), input.MaxSpan)))
}
