package rules

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Command is something asked of a timeline, by a user (through package command) or by a worker.
// Only this package implements it.
type Command interface {
	validate(now time.Time) error
	decide(d *decider) error
}

// Answer is a command's outcome for one action, with the action as it then stood.
type Answer struct {
	Outcome action.Outcome
	Action  action.Action
}

// Decision is what a command comes to. It holds only once its events are stored.
type Decision struct {
	Outcome action.Outcome
	// Answers has the actions that the outcome is about: at most one, except for a cancel or a sequence.
	Answers []Answer
	// Replaced has the waiting actions that a schedule cancelled.
	Replaced []action.Action
	// Spared has the waiting actions that a cancel did not cover, or that a schedule did not replace.
	// After an erase, it has the live and parked actions that the erase did not cover.
	Spared []action.Action
	// Series is the key's after a declaration, a pause or a resume.
	Series action.Series
	// SeriesEnded says that a cancel covers the key's series.
	SeriesEnded bool
	// WillRun says that something of the key, id or item that a cancel names has run, is running or may yet run.
	WillRun bool
	// SkippedAt is the instant that a skip names.
	SkippedAt time.Time
	Events    []Event
	// Data is the payload or progress to store beside the events.
	Data []byte
	// Timeline is the state after the events.
	Timeline Timeline
}

// Action returns the first action that the decision is about, or the zero action.
func (d Decision) Action() action.Action {
	if len(d.Answers) == 0 {
		return action.Action{}
	}
	return d.Answers[0].Action
}

// Validate checks all that can be checked without the timeline. It returns an [*action.InputError].
func Validate(kind, key string, command Command, now time.Time) error {
	if err := input.ValidateName("kind", kind); err != nil {
		return err
	}
	if err := input.ValidateKey(key); err != nil {
		return err
	}
	return ValidateCommand(command, now)
}

// ValidateCommand is [Validate] without the kind and key.
func ValidateCommand(command Command, now time.Time) error {
	if command == nil {
		return input.Refuse("command", "is missing")
	}
	if tenant := tenantOf(command); tenant != "" {
		if err := input.ValidateLabel("tenant", tenant); err != nil {
			return err
		}
	}
	return command.validate(now)
}

// Decide applies the rules to a command that arrives at the given time.
func Decide(t Timeline, command Command, now time.Time, retention time.Duration) (Decision, error) {
	now = now.UTC().Truncate(time.Microsecond)
	var err error
	if t.Kind == OperationsKind || t.Anonymous() {
		err = ValidateCommand(command, now)
	} else {
		err = Validate(t.Kind, t.Key, command, now)
	}
	if err != nil {
		return Decision{}, err
	}
	d := &decider{now: now, retention: retention, tenant: tenantOf(command)}
	d.Timeline = t.AsOf(now, now.Add(-retention))
	// Every command sees a missed action as missed, whether or not a timer got there first.
	d.expire()
	// A cancel catches the series up as of its own stamp, so it must come first.
	if len(d.Events) > 0 && !isCancel(command) {
		if err := d.moveSeriesOn(); err != nil {
			return Decision{}, err
		}
	}
	if err := d.checkOwner(command); err != nil {
		return Decision{}, err
	}
	if err := command.decide(d); err != nil {
		return Decision{}, err
	}
	d.followPauses()
	if err := d.moveOn(); err != nil {
		return Decision{}, err
	}
	if err := d.checkAnswers(); err != nil {
		return Decision{}, err
	}
	if d.broken != nil {
		return Decision{}, d.broken
	}
	d.Timeline.followNextSteps(now)
	d.Timeline.forgetSurplus(now)
	return d.Decision, nil
}

func isCancel(command Command) bool {
	switch command.(type) {
	case Cancel, CancelMatching:
		return true
	}
	return false
}

// decider builds a decision. Each event is applied as it is emitted.
type decider struct {
	Decision
	now       time.Time
	retention time.Duration
	// tenant is the one that the command names, if any.
	tenant string
	// broken is the first event that the state machine refused.
	broken error
}

// moveOn does what follows from a command's events by itself.
// It may move the entries in memory, so pointers to them are then invalid.
func (d *decider) moveOn() error {
	d.abortSurplusFailed()
	if d.Timeline.Series == nil {
		return nil
	}
	return d.moveSeriesOn()
}

func (d *decider) emit(event Event) {
	event.At = d.now
	if d.broken == nil {
		d.broken = d.Timeline.moveIntoWindow(&event)
	}
	if givesVersion(event.Type) {
		event.Version = d.nextVersion()
	}
	d.Events = append(d.Events, event)
	if d.broken == nil {
		d.broken = d.Timeline.apply(&d.Events[len(d.Events)-1])
	}
}

func (d *decider) emitAs(eventType action.EventType, event Event) {
	event.Type = eventType
	d.emit(event)
}

func (d *decider) entries(yield func(*entry) bool) {
	for i := range d.Timeline.Entries {
		if !yield(&d.Timeline.Entries[i]) {
			return
		}
	}
}

// answer gives the outcome, for an action if e is not nil.
func (d *decider) answer(outcome action.Outcome, e *entry) {
	d.Outcome = outcome
	if e != nil {
		d.Answers = append(d.Answers, Answer{Outcome: outcome, Action: d.Timeline.view(e)})
	}
}
