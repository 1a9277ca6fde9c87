package rules

import (
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// ErrUnchecked refuses a [Start] of an action with labels that is newer than what the worker has checked.
var ErrUnchecked = errors.New("unless: the action's labels have not been checked")

// Matcher is an operation as it bears on the keys of one shard.
type Matcher struct {
	*Operation
	Shard int
}

// ShardFence returns where the shard ended just before the operation arrived.
func (m Matcher) ShardFence() uint64 {
	if m.Shard >= len(m.Fence) {
		return 0
	}
	return m.Fence[m.Shard]
}

func (m Matcher) cameBefore(e *entry) bool {
	return m.Shard < len(m.Fence) && e.StampSeq <= m.Fence[m.Shard]
}

// covers is the rule for a cancel, with the fence in place of the numbers of arrival.
func (m Matcher) covers(e *entry) bool {
	before := m.cameBefore(e)
	switch {
	case !LabelOf(m.ID).In(e.Tenant, e.Tags.View()):
		return false
	case m.Unstamped && before:
		return true
	case e.Unstamped && !before:
		return false
	default:
		return !e.IssuedAt.After(m.IssuedAt)
	}
}

func (m Matcher) coversSeries(t *Timeline) bool {
	return t.Series != nil && m.covers(t.Series.asEntry())
}

// cancelOf returns the cancel that the operation comes to for something that it covers.
func (m Matcher) cancelOf(e *entry) *RememberedCancel {
	c := &RememberedCancel{Stamp: Stamp{IssuedAt: m.IssuedAt}, Force: m.Force, Reason: m.Reason}
	if e != nil && !m.cameBefore(e) && !m.FirstIssuedAt.IsZero() {
		c.IssuedAt = later(m.FirstIssuedAt, e.IssuedAt) // No merged operation with an earlier stamp covered it.
	}
	return c
}

// Selects reports whether the operation is for this kind.
func (o *Operation) Selects(kind string) bool { return o.Kind == "" || o.Kind == kind }

// Matches reports whether the operation covers an action or the series of a timeline.
func (m Matcher) Matches(t Timeline) bool {
	return m.Selects(t.Kind) && (m.coversSeries(&t) || t.first(inPart(m.covers)) != nil)
}

// MatchesEvents reports whether the operation covers an action that the record at seq scheduled, even if its key forgot
// it at once.
func (m Matcher) MatchesEvents(events []Event, seq uint64) bool {
	return slices.ContainsFunc(events, func(e Event) bool {
		return e.SeriesID == "" && m.covers(&entry{Stamp: e.Stamp, Terms: e.Terms, StampSeq: seq})
	})
}

// Stops reports whether a cancel-all has yet to stop something on the timeline.
func (m Matcher) Stops(t Timeline) bool {
	return m.Selects(t.Kind) && (m.stopsSeries(&t) || t.first(m.stops) != nil || t.first(m.stopsItems) != nil)
}

func (m Matcher) stops(e *entry) bool {
	if e.State == action.StateWaiting {
		return m.covers(e) && nullifies(m.cancelOf(e), e)
	}
	return m.Force && e.State == action.StateRetrying && m.covers(e)
}

func (m Matcher) stopsItems(e *entry) bool { return isWaiting(e) && len(e.itemsWhere(m.stops)) > 0 }

func (m Matcher) stopsSeries(t *Timeline) bool {
	s := t.Series
	if !s.open() || !m.coversSeries(t) {
		return false
	}
	return m.Force || s.CancelledAt.IsZero() || m.cancelOf(s.asEntry()).IssuedAt.Before(s.CancelledAt)
}

// CancelMatching is the command that applies a cancel-all to one key.
// The key does not remember it, as it would then cover other actions too.
type CancelMatching struct{ Matcher }

func (CancelMatching) validate(time.Time) error { return nil }

func (c CancelMatching) decide(d *decider) error {
	// A digest that has later items too loses only the earlier ones.
	ofItems := Event{Stamp: Stamp{IssuedAt: c.IssuedAt}, Reason: c.Reason}
	if !c.Done() {
		_, err := d.cancelCovered(c.cancelOf(nil), c.coversSeries(&d.Timeline), c.covers)
		d.withdrawWhere(c.stops, ofItems)
		return err
	}
	// All that came before has had its final answer, so only what arrived late is left.
	if c.stopsSeries(&d.Timeline) {
		if err := d.cancelSeries(c.cancelOf(d.Timeline.Series.asEntry())); err != nil {
			return err
		}
	}
	if err := d.moveOn(); err != nil {
		return err
	}
	for e := range d.entries {
		if c.stops(e) {
			d.cancelOne(c.cancelOf(e), e)
		}
	}
	d.withdrawWhere(c.stops, ofItems)
	return nil
}
