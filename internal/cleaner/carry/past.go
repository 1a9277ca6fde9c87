package carry

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	// maxNoted is how many records with no event of the action a carry notes, for readers that have fallen behind twice.
	maxNoted = 4
	// maxWalk bounds the records that a carry reads. Those between two commands are other carries.
	maxWalk = 1000
)

// pastFor returns the history that goes along with a carry, if any does. It is the whole
// history of the action, as no later cut collects it again.
func (c *carrier) pastFor(ctx context.Context, last eventlog.Record, command rules.Carry) ([]eventlog.PastEvent, error) {
	pointers := last.Timeline.Pointers(command.ID)
	besidePayload := command.ID != "" && command.Part == rules.PartPayload && !pointers.HistoryApart
	if command.Part != rules.PartHistory && !besidePayload {
		return nil, nil
	}
	holder := *c.old.at(pointers.History)
	later, err := c.recordsAfter(ctx, last, holder.Seq)
	if err != nil {
		return nil, err
	}
	past := slices.DeleteFunc(slices.Clone(holder.Past), func(p eventlog.PastEvent) bool {
		return p.Event != nil && eventlog.SubjectOf(p.Event) != command.ID
	})
	for _, record := range append(later, holder) {
		past = append(past, eventsOf(record, command.ID)...)
	}
	slices.SortFunc(past, eventlog.ComparePast)
	return worthKeeping(past, last), nil
}

// recordsAfter returns a timeline's records from the last back to just after seq, as far as their events are kept.
func (c *carrier) recordsAfter(ctx context.Context, last eventlog.Record, seq uint64) ([]eventlog.Record, error) {
	var records []eventlog.Record
	walked := map[uint64]eventlog.Record{}
	record := last
	for record.Seq > seq && last.Number-record.Number <= eventlog.KeptCommands && len(records) < maxWalk {
		record.Data = nil
		record.Timeline.Entries = nil
		records = append(records, record)
		walked[record.Seq] = record

		earlier, known := c.read[record.Prev]
		if !known && record.Prev > seq {
			var err error
			earlier, err = c.log.ReadAt(ctx, last, record.Prev)
			if err != nil {
				return nil, err
			}
		}
		record = earlier
	}
	c.read = walked
	return records, nil
}

// eventsOf returns a record's events of one action or series. If it has none, it returns a note of the record.
func eventsOf(record eventlog.Record, id string) []eventlog.PastEvent {
	events := slices.DeleteFunc(record.OwnEvents(), func(p eventlog.PastEvent) bool {
		return eventlog.SubjectOf(p.Event) != id
	})
	if len(events) == 0 {
		return []eventlog.PastEvent{{Seq: record.Seq}}
	}
	return events
}

// worthKeeping leaves the events that outlive the retention, and the newest notes.
func worthKeeping(past []eventlog.PastEvent, last eventlog.Record) []eventlog.PastEvent {
	var kept []eventlog.PastEvent
	noted := 0
	for _, p := range slices.Backward(past) {
		switch {
		case p.Event == nil && noted < maxNoted:
			noted++
			kept = append(kept, p)
		case last.Keeps(p):
			kept = append(kept, last.WithoutErased(p))
		}
	}
	slices.Reverse(kept)
	return kept
}
