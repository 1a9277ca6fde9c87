// Package history reads what has happened: a shard's records in order, a key's history, and payloads.
// It shows only what the retention and erases have left, and follows what the cleaner has carried.
package history

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/unless/unless/internal/eventlog"
)

// maxHistory bounds the records that a walk through a timeline reads.
const maxHistory = 10_000

// Records returns a timeline's records, oldest first, up to the newest 10,000. One that is older than the
// retention has only the events that outlive it, and the timeline as it is now. A carry is there only if it is the last.
func Records(ctx context.Context, log *eventlog.Store, kind, key string) ([]eventlog.Record, error) {
	last, err := log.LastWhole(ctx, kind, key)
	if err != nil || last.Seq == 0 {
		return nil, err
	}
	found, read, err := storedRecords(ctx, log, last)
	if err != nil {
		return nil, err
	}
	past, err := pastEvents(ctx, log, last)
	if err != nil {
		return nil, err
	}
	past = slices.DeleteFunc(past, func(p eventlog.PastEvent) bool { return read[p.Seq] || !last.Keeps(p) })
	for _, record := range asRecords(past, last) {
		found[record.Seq] = record
	}
	records := slices.SortedFunc(maps.Values(found), func(a, b eventlog.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return records[max(len(records)-maxHistory, 0):], nil
}

// storedRecords walks back from a timeline's last record. It returns those to show, and all the sequences that it read.
func storedRecords(
	ctx context.Context, log *eventlog.Store, last eventlog.Record,
) (found map[uint64]eventlog.Record, read map[uint64]bool, err error) {
	horizon := log.Horizon()
	found = map[uint64]eventlog.Record{}
	read = map[uint64]bool{}
	var newer eventlog.Record
	err = walkBack(ctx, log, last, func(record eventlog.Record) (more bool, err error) {
		old := record.At.Before(horizon)
		if old && last.Number-record.Number > eventlog.KeptCommands {
			return false, nil
		}
		read[record.Seq] = true
		if newer.Seq != last.Seq && newer.Number == record.Number {
			delete(found, newer.Seq) // It was a carry, which is no command.
		}
		newer = record
		record.Data = nil
		shown := record.Visible(&last, horizon)
		recentCommand := !old && len(record.Past) == 0
		if recentCommand || len(shown.Events) > 0 || record.Seq == last.Seq {
			found[record.Seq] = shown
		}
		return len(read) < maxHistory, nil
	})
	return found, read, err
}

// asRecords puts carried events back into the records that they came from. Each gets the timeline of the last.
func asRecords(past []eventlog.PastEvent, last eventlog.Record) (records []eventlog.Record) {
	for len(past) > 0 {
		first := past[0]
		n := 1
		for n < len(past) && past[n].Seq == first.Seq {
			n++
		}
		record := eventlog.Record{Shard: last.Shard, Seq: first.Seq, At: first.At, Timeline: last.Timeline}
		record.Op = first.Op
		record.Number = first.Number
		record.SetEvents(past[:n])
		records = append(records, record)
		past = past[n:]
	}
	return records
}

// walkBack visits a timeline's records from the given one back, as far as an erase or a record that is gone.
func walkBack(
	ctx context.Context, log *eventlog.Store, record eventlog.Record, visit func(eventlog.Record) (more bool, err error),
) error {
	for record.Seq != 0 {
		more, err := visit(record)
		if err != nil || !more || record.IsEraseMarker() {
			return err
		}
		if record, err = log.ReadAt(ctx, record, record.Prev); err != nil {
			return err
		}
	}
	return nil
}

// pastEvents returns, in order, what the records in which their histories begin say of the remembered actions and the
// series.
func pastEvents(ctx context.Context, log *eventlog.Store, last eventlog.Record) (past []eventlog.PastEvent, err error) {
	for _, id := range last.Timeline.IDs() {
		holder, err := findHolder(ctx, log, last, id, last.Timeline.Pointers(id).History, historyOf)
		if err != nil {
			return nil, err
		}
		for _, p := range append(holder.OwnEvents(), holder.Past...) {
			if p.Event == nil || eventlog.SubjectOf(p.Event) == id {
				past = append(past, last.WithoutErased(p))
			}
		}
	}
	slices.SortFunc(past, eventlog.ComparePast)
	return past, nil
}

// restore prepends to a record's events the earlier ones of its key that were cut before the reader got them.
func restore(ctx context.Context, log *eventlog.Store, record *eventlog.Record, unread func(seq uint64) bool) error {
	past := record.Past
	if len(past) == 0 || len(record.Timeline.IDs()) > 1 {
		last, err := log.LastWhole(ctx, record.Timeline.Kind, record.Timeline.Key)
		if err == nil {
			past, err = pastEvents(ctx, log, last)
		}
		if err != nil {
			return err
		}
	}
	var owed []eventlog.PastEvent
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
		record.SetEvents(append(owed, record.OwnEvents()...))
	}
	return nil
}
