package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// A sequence has no state of its own. Its steps are ordinary actions in the mode replace, which one record schedules.
// They differ from others in three ways: they do not replace each other, they are ordered among the key's schedules
// as one, and each gives up when the next falls due.

// Membership is an action's part in a sequence. It is shared between copies of a timeline, so it is never changed.
type Membership struct {
	// Number counts from 1 to Of.
	Number int `json:"number" cbor:"1,keyasint,omitempty"`
	Of     int `json:"of" cbor:"2,keyasint,omitempty"`
	// Plan is that of the whole sequence: see [When.Plan].
	Plan string `json:"plan" cbor:"3,keyasint,omitempty"`
	// OwnGiveUp is as in the [Schedule].
	OwnGiveUp bool `json:"own_give_up,omitempty" cbor:"4,keyasint,omitempty"`
}

// Numbers returns which step it is, and of how many. Both are 0 for an action that is no step.
func (m *Membership) Numbers() (step, steps int) {
	if m == nil {
		return 0, 0
	}
	return m.Number, m.Of
}

// validate checks the membership that an import gives to the action with this id.
func (m *Membership) validate(id string) error {
	switch {
	case m == nil:
		return nil
	case m.Number < 1 || m.Number > m.Of || m.Of > MaxSteps:
		return input.Refuse("step", "must be from 1 to steps, which is at most %d", MaxSteps)
	case len(m.Plan) != len(hashText("")):
		return input.Refuse("plan", "is not as an export gives it")
	case m.sequenceID(id) == id || m.sequenceID(id) == "":
		return input.Refuse("id", "of step %d must end in -%d", m.Number, m.Number)
	}
	return nil
}

// sequenceID returns the id of the schedule that made the action with this id. That is its own, unless it is a step.
func (m *Membership) sequenceID(id string) string {
	if m == nil {
		return id
	}
	return strings.TrimSuffix(id, "-"+strconv.Itoa(m.Number))
}

func (e *entry) scheduleID() string { return e.Step.sequenceID(e.ID) }

// isStepOf reports whether the action is a step of the sequence with this id.
func (e *entry) isStepOf(id string) bool { return e.Step != nil && e.scheduleID() == id }

// scheduledWith returns the action with this id, or a step of the sequence with it.
func (t *Timeline) scheduledWith(id string) *entry {
	return t.first(func(e *entry) bool { return e.ID == id || e.isStepOf(id) })
}

// isStepWith reports whether two actions are steps of one sequence.
func (e *entry) isStepWith(other *entry) bool {
	return e.Step != nil && other.Step != nil && e.Step.Plan == other.Step.Plan && e.scheduleID() == other.scheduleID()
}

// compareSteps orders two actions with the same stamp, of which at least one is a step. Ordered by their own fire
// times, the steps of two sequences would interleave, and a part of each would replace a part of the other.
func (e *entry) compareSteps(other *entry) int {
	switch {
	case e.Step == nil:
		return -1
	case other.Step == nil:
		return 1
	case e.isStepWith(other):
		return cmp.Compare(e.Step.Number, other.Step.Number)
	}
	return cmp.Or(cmp.Compare(e.Step.Plan, other.Step.Plan), cmp.Compare(e.Arrival, other.Arrival))
}

// Span says which of a record's bytes are the payload of a step.
type Span struct {
	From int `json:"from,omitempty" cbor:"1,keyasint,omitempty"`
	To   int `json:"to,omitempty" cbor:"2,keyasint,omitempty"`
}

func (s Schedule) decideSequence(d *decider) error {
	t := &d.Timeline
	plan := s.When.Plan(s.IssuedAt)
	if original := s.repeatedSequence(t, plan); original != nil {
		d.answerSteps(original, action.Duplicate)
		return nil
	}
	if s.isStale(d) {
		d.answer(action.Stale, nil)
		return nil
	}
	if t.hasTombstone(s.Tenant, s.ID) {
		d.answer(action.Cancelled, nil)
		return nil
	}
	made, standing, err := s.makeSteps(d, plan)
	if err != nil {
		return err
	}
	if len(made) == 0 {
		d.answer(action.Duplicate, standing)
		return nil
	}
	for _, id := range made {
		// Whether there is room is known only when the last step has replaced what it does.
		_ = d.applyOverrides(t.find(id))
	}
	if t.checkRoom(0) != nil {
		others := t.count(func(e *entry) bool { return !e.State.Settled() && !e.isStepOf(s.ID) })
		return input.Refuse("sequence", "has too many steps for its key, which keeps %d other unsettled actions; "+
			"the limit is %d in all", others, maxUnsettled)
	}
	d.Answers = nil
	d.answerSteps(t.find(made[0]), action.Scheduled)
	return nil
}

// repeatedSequence returns a remembered action of the schedule that this one only repeats. Any step will do, so the
// steps that the key has forgotten do not come back.
func (s Schedule) repeatedSequence(t *Timeline, plan string) *entry {
	if e := t.scheduledWith(s.ID); e != nil {
		return e
	}
	if !s.GeneratedID || s.Unstamped {
		return nil
	}
	return t.latest(func(e *entry) bool {
		return e.Step != nil && e.Step.Plan == plan && e.IssuedAt.Equal(s.IssuedAt) && !OtherTenants(s.Tenant, e.Tenant)
	})
}

// makeSteps schedules the steps, and returns their ids. It leaves out a step whose business key belongs to an action
// that has started or was missed, and returns the last such action.
func (s Schedule) makeSteps(d *decider, plan string) (made []string, standing *entry, err error) {
	t, steps := &d.Timeline, *s.When.steps
	shared := &Span{}
	if s.sharesPayload() {
		d.Data = slices.Clone(s.Payload)
		shared.To = len(d.Data)
	}
	for i, step := range steps {
		one := s
		one.ID, one.When = StepID(s.ID, i+1), step.When
		if t.find(one.ID) != nil {
			return nil, nil, input.Refuse("id", "would give step %d the id of another action of the key", i+1)
		}
		scheduled := one.event()
		if holder := t.standingAt(scheduled.DueAt); holder != nil {
			standing = holder
			continue
		}
		scheduled.OwnID = s.hasOwnID()
		scheduled.Step = &Membership{Number: i + 1, Of: len(steps), Plan: plan, OwnGiveUp: s.OwnGiveUp}
		scheduled.Span = shared
		if len(step.Payload) > 0 {
			scheduled.Span = &Span{From: len(d.Data), To: len(d.Data) + len(step.Payload)}
			scheduled.Encoded = step.Encoded
			d.Data = append(d.Data, step.Payload...)
		}
		d.emit(scheduled)
		made = append(made, one.ID)
	}
	if len(made) == 0 {
		d.Data = nil
	}
	return made, standing, d.broken
}

// answerSteps answers for an action and the other steps of its sequence. If all are cancelled, that is the outcome.
func (d *decider) answerSteps(one *entry, outcome action.Outcome) {
	overall := action.Cancelled
	for e := range d.entries {
		switch {
		case e != one && !e.isStepWith(one):
		case e.State == action.StateCancelled:
			d.answer(action.Cancelled, e)
		default:
			d.answer(outcome, e)
			overall = outcome
		}
	}
	d.Outcome = overall
}

// Steps returns the steps that the decision of a schedule is about.
func (d Decision) Steps() (steps []action.Action) {
	for _, answer := range d.Answers {
		if answer.Action.Step != 0 {
			steps = append(steps, answer.Action)
		}
	}
	return steps
}

func (d *decider) answersFor(e *entry) bool {
	return slices.ContainsFunc(d.Answers, func(a Answer) bool { return a.Action.ID == e.ID })
}

// checkStepOrder refuses to move a step onto or past another of its sequence.
func (t *Timeline) checkStepOrder(mover *entry, when When, due time.Time) error {
	passed := t.first(func(e *entry) bool {
		if e == mover || !e.isStepWith(mover) || !e.State.Live() {
			return false
		}
		order := cmp.Or(mover.opening(due).Compare(e.DueAt), due.Compare(e.askedAt()))
		return order != cmp.Compare(mover.Step.Number, e.Step.Number)
	})
	if passed == nil {
		return nil
	}
	return input.Refuse(when.field(), "would move step %d past step %d; move that one first, or schedule the sequence again",
		mover.Step.Number, passed.Step.Number)
}
