package eventlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

const (
	maxHistory = 10_000
	// keptCommands is how far back the history of a remembered action outlives the retention.
	keptCommands = 64
)

func comparePast(a, b pastEvent) int {
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Index, b.Index))
}

// ownEvents returns the record's events as a carry would keep them.
func (r *Record) ownEvents() []pastEvent {
	events := make([]pastEvent, len(r.Events))
	for i := range r.Events {
		events[i] = pastEvent{Seq: r.Seq, Op: r.Op, Number: r.Number, At: r.At, Index: i, Event: &r.Events[i]}
	}
	return events
}

// subjectOf returns the id of the action or the series to whose history an event belongs.
func subjectOf(event *rules.Event) string { return cmp.Or(event.ActionID, event.SeriesID) }

// keeps reports whether an event outlives the retention, on a timeline whose last record is r. The
// same rule says what a carry takes along and what a reader sees, so a carry changes nothing for readers.
func (r *Record) keeps(p pastEvent) bool {
	if p.Event == nil {
		return false
	}
	// An id that was forgotten may have been used again, for an action with a later origin.
	pointers := r.Timeline.Pointers(subjectOf(p.Event))
	return pointers.Payload != 0 && pointers.Origin <= p.Seq &&
		(p.Event.Type == action.TaskScheduled || p.Event.Type == action.SeriesDeclared || r.Number-p.Number <= keptCommands)
}

// withoutErased takes the labels and the baggage from an erased trigger of a debounced action that the erase has kept.
// They may be someone else's than those of its latest trigger. The timeline's last record is r.
func (r *Record) withoutErased(p pastEvent) pastEvent {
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

func (r *Record) setEvents(events []pastEvent) {
	r.Events, r.eventIDs = nil, nil
	for _, p := range events {
		event := *p.Event
		event.At = p.At
		r.Events, r.eventIDs = append(r.Events, event), append(r.eventIDs, eventID(p.Op, p.Index))
	}
}

// visible returns what a reader may see of a record, on the timeline whose last record is given.
func (r Record) visible(last *Record, horizon time.Time) Record {
	if !r.At.Before(horizon) {
		r.Timeline = r.Timeline.Since(horizon)
		return r
	}
	r.setEvents(slices.DeleteFunc(r.ownEvents(), func(p pastEvent) bool { return !last.keeps(p) }))
	r.Timeline = last.Timeline
	return r
}

// History returns a timeline's records, oldest first, up to the newest 10,000. One that is older than the
// retention has only the events that outlive it, and the timeline as it is now. A carry is there only if it is the last.
func (s *Store) History(ctx context.Context, kind, key string) ([]Record, error) {
	last, err := s.lastWhole(ctx, kind, key)
	if err != nil || last.Seq == 0 {
		return nil, err
	}
	horizon, found, read := s.Horizon(), map[uint64]Record{}, map[uint64]bool{}
	var newer Record
	err = s.walkBack(ctx, last, func(record Record) (more bool, err error) {
		old := record.At.Before(horizon)
		if old && last.Number-record.Number > keptCommands {
			return false, nil
		}
		read[record.Seq] = true
		if newer.Seq != last.Seq && newer.Number == record.Number {
			delete(found, newer.Seq) // It was a carry, which is no command.
		}
		newer, record.data = record, nil
		if shown := record.visible(&last, horizon); !old && len(record.Past) == 0 || len(shown.Events) > 0 || record.Seq == last.Seq {
			found[record.Seq] = shown
		}
		return len(read) < maxHistory, nil
	})
	if err != nil {
		return nil, err
	}
	past, err := s.past(ctx, last)
	if err != nil {
		return nil, err
	}
	past = slices.DeleteFunc(past, func(p pastEvent) bool { return read[p.Seq] || !last.keeps(p) })
	for len(past) > 0 {
		first := past[0]
		n := slices.IndexFunc(append(past, pastEvent{}), func(p pastEvent) bool { return p.Seq != first.Seq })
		record := Record{Shard: last.Shard, Seq: first.Seq, At: first.At, Timeline: last.Timeline, metadata: metadata{Op: first.Op, Number: first.Number}}
		record.setEvents(past[:n])
		found[first.Seq], past = record, past[n:]
	}
	history := slices.SortedFunc(maps.Values(found), func(a, b Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return history[max(len(history)-maxHistory, 0):], nil
}

// walkBack visits a timeline's records from the given one back, as far as an erase or a record that is gone.
func (s *Store) walkBack(ctx context.Context, record Record, visit func(Record) (more bool, err error)) error {
	for record.Seq != 0 {
		more, err := visit(record)
		if err != nil || !more || record.IsEraseMarker() {
			return err
		}
		if record, err = s.ReadAt(ctx, record, record.Prev); err != nil {
			return err
		}
	}
	return nil
}

// past returns, in order, what the records in which their histories begin say of the remembered actions and the series.
func (s *Store) past(ctx context.Context, last Record) (past []pastEvent, err error) {
	for _, id := range last.Timeline.IDs() {
		holder, err := s.holder(ctx, last, id, last.Timeline.Pointers(id).History, historyOf)
		if err != nil {
			return nil, err
		}
		for _, p := range append(holder.ownEvents(), holder.Past...) {
			if p.Event == nil || subjectOf(p.Event) == id {
				past = append(past, last.withoutErased(p))
			}
		}
	}
	slices.SortFunc(past, comparePast)
	return past, nil
}

// restore prepends to a record's events the earlier ones of its key that were cut before the reader got them.
func (s *Store) restore(ctx context.Context, record *Record, unread func(seq uint64) bool) error {
	past := record.Past
	if len(past) == 0 || len(record.Timeline.IDs()) > 1 {
		last, err := s.lastWhole(ctx, record.Timeline.Kind, record.Timeline.Key)
		if err == nil {
			past, err = s.past(ctx, last)
		}
		if err != nil {
			return err
		}
	}
	var owed []pastEvent
	for _, p := range past {
		switch {
		case p.Seq >= record.Seq:
		case !unread(p.Seq):
			owed = owed[:0] // The reader read this record, and got all before it by then.
		case p.Event != nil:
			owed = append(owed, p)
		}
	}
	if len(owed) > 0 {
		record.setEvents(append(owed, record.ownEvents()...))
	}
	return nil
}
