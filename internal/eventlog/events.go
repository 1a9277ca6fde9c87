package eventlog

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// KeptCommands is how far back the history of a remembered action outlives the retention.
const KeptCommands = 64

// ComparePast orders events as they happened.
func ComparePast(a, b PastEvent) int {
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Index, b.Index))
}

// OwnEvents returns the record's events as a carry would keep them.
func (r *Record) OwnEvents() []PastEvent {
	events := make([]PastEvent, len(r.Events))
	for i := range r.Events {
		events[i] = PastEvent{Seq: r.Seq, Op: r.Op, Number: r.Number, At: r.At, Index: i, Event: &r.Events[i]}
	}
	return events
}

// SubjectOf returns the id of the action or the series to whose history an event belongs.
func SubjectOf(event *rules.Event) string { return cmp.Or(event.ActionID, event.SeriesID) }

// Keeps reports whether an event outlives the retention, on a timeline whose last record is r. The
// same rule says what a carry takes along and what a reader sees, so a carry changes nothing for readers.
func (r *Record) Keeps(p PastEvent) bool {
	if p.Event == nil {
		return false
	}
	// An id that was forgotten may have been used again, for an action with a later origin.
	pointers := r.Timeline.Pointers(SubjectOf(p.Event))
	return pointers.Payload != 0 && pointers.Origin <= p.Seq &&
		(p.Event.Type == action.TaskScheduled || p.Event.Type == action.SeriesDeclared || r.Number-p.Number <= KeptCommands)
}

// WithoutErased takes the labels and the baggage from an erased trigger of a debounced action that the erase has kept.
// They may be someone else's than those of its latest trigger. The timeline's last record is r.
func (r *Record) WithoutErased(p PastEvent) PastEvent {
	if p.Event != nil && p.Seq <= r.LastErased() {
		p.Event = r.Timeline.WithoutErasedItems(p.Event)
	}
	if p.Event == nil || p.Seq > r.LastErased() || p.Event.SeriesID != "" || !isSchedule(p.Event) {
		return p
	}
	a, _ := r.Timeline.Action(p.Event.ActionID)
	if !p.Event.IssuedAt.Equal(a.IssuedAt) || p.Event.Tenant != a.Tenant || p.Event.Tags.View() != a.Tags {
		p.Event = new(*p.Event)
		p.Event.Tenant, p.Event.Tags, p.Event.Baggage = "", rules.Tags{}, ""
	}
	return p
}

// SetEvents replaces Events with those of several records. Each keeps its own time and id.
func (r *Record) SetEvents(events []PastEvent) {
	r.Events, r.eventIDs = nil, nil
	for _, p := range events {
		event := *p.Event
		event.At = p.At
		r.Events, r.eventIDs = append(r.Events, event), append(r.eventIDs, eventID(p.Op, p.Index))
	}
}

// Visible returns what a reader may see of a record, on the timeline whose last record is given.
func (r Record) Visible(last *Record, horizon time.Time) Record {
	if !r.At.Before(horizon) {
		r.Timeline = r.Timeline.Since(horizon)
		return r
	}
	r.SetEvents(slices.DeleteFunc(r.OwnEvents(), func(p PastEvent) bool { return !last.Keeps(p) }))
	r.Timeline = last.Timeline
	return r
}

// Scheduled returns the event that made a series, or made or debounced an action, if the record has or carries it.
func (r *Record) Scheduled(id string) *rules.Event {
	for _, p := range append(r.OwnEvents(), r.Past...) {
		if e := p.Event; e != nil && SubjectOf(e) == id && isSchedule(e) {
			return e
		}
	}
	return nil
}

// isSchedule counts a repeated declaration only if it has brought the payload anew.
func isSchedule(e *rules.Event) bool {
	switch e.Type {
	case action.TaskScheduled, action.TaskDebounced, action.SeriesDeclared:
		return true
	case action.SeriesRedeclared:
		return e.Encoded
	default:
		return false
	}
}

// HasOwnEvents reports whether Events is just what the record stores.
func (r *Record) HasOwnEvents() bool { return r.eventIDs == nil }
