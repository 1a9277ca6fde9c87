// Package carry copies forward what a timeline still needs of its old records, so that those can be removed.
// The cleaner does that before a cut, and an erase for the actions that it keeps.
package carry

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

// maxCarryBytes leaves room for the headers, in a message of 1 MiB.
const maxCarryBytes = 1<<20 - 16<<10

var errNothingNeeded = errors.New("the timeline needs none of its old records")

// OldRecords is all the records of one timeline that are to be removed, oldest first.
type OldRecords []eventlog.Record

func (old OldRecords) at(seq uint64) *eventlog.Record {
	i, found := slices.BinarySearchFunc(old, seq, func(r eventlog.Record, seq uint64) int {
		return cmp.Compare(r.Seq, seq)
	})
	if !found {
		return nil
	}
	return &old[i]
}

// Needed returns the writes after which a timeline whose last record is given needs no old record.
func Needed(log *eventlog.Store, old OldRecords, last eventlog.Record) (carries []rules.Carry) {
	remembered := last.Timeline.AsOf(log.Now(), log.Horizon())
	rewrite := old.at(last.Seq) != nil && (!remembered.Empty() || !last.OverwriteAt.IsZero())
	var copied []uint64
	for _, id := range last.Timeline.IDs() {
		pointers := last.Timeline.Pointers(id)
		payload := old.at(pointers.Payload)
		progress := old.at(pointers.Progress)
		output := old.at(pointers.Output)
		if remembered.Pointers(id).Payload == 0 {
			a, _ := last.Timeline.Action(id)
			rewrite = rewrite || a.Undoable && (payload != nil || progress != nil || output != nil)
			continue
		}
		if items, needed := old.itemsOf(last, id); needed {
			carries = append(carries, items)
		}
		if payload != nil && last.Timeline.IsDigest(id) {
			// Only its history goes along. That record may hold an item which has been withdrawn or erased.
			carries = append(carries, rules.Carry{ID: id})
			payload = nil
		}
		// A series comes before its occurrences, and its carry takes their pointers along.
		if payload != nil && !slices.Contains(copied, payload.Seq) {
			carries = append(carries, rules.Carry{ID: id, Data: payload.PayloadOf(id)})
			if a, _ := last.Timeline.Action(id); a.Step == 0 { // Steps share a record, but each is carried by itself.
				copied = append(copied, payload.Seq)
			}
		}
		if progress != nil {
			carries = append(carries, rules.Carry{ID: id, Part: rules.PartProgress, Data: progress.Data})
		}
		if output != nil {
			carries = append(carries, rules.Carry{ID: id, Part: rules.PartOutput, Data: output.Data})
		}
		if pointers.HistoryApart && old.at(pointers.History) != nil {
			carries = append(carries, rules.Carry{ID: id, Part: rules.PartHistory})
		}
	}
	if len(carries) == 0 && rewrite {
		return []rules.Carry{{}}
	}
	return carries
}

// Forward writes to a timeline until its state needs no old record, and returns the record that has that state.
func Forward(ctx context.Context, log *eventlog.Store, old OldRecords, last eventlog.Record) (eventlog.Record, error) {
	c := carrier{log: log, old: old}
	for len(Needed(log, old, last)) > 0 {
		decide := func(current *eventlog.Record) (eventlog.Next, error) {
			if current.Seq < last.Seq {
				return eventlog.Next{}, eventlog.ErrStaleRead
			}
			return c.decide(ctx, current)
		}
		written, _, err := log.Update(ctx, last, eventlog.Change{Decide: decide, Insistent: true})
		if errors.Is(err, errNothingNeeded) {
			return written, nil
		}
		if err != nil {
			return eventlog.Record{}, err
		}
		last = written
	}
	return last, nil
}

// carrier makes the carries of one timeline.
type carrier struct {
	log *eventlog.Store
	old OldRecords
	// read keeps the timeline's records between tries. A busy key would win every
	// race against a carry that had to read its whole history each time.
	read map[uint64]eventlog.Record
}

// decide returns the record of the first carry that is needed after last.
func (c *carrier) decide(ctx context.Context, last *eventlog.Record) (eventlog.Next, error) {
	needed := Needed(c.log, c.old, *last)
	if len(needed) == 0 {
		return eventlog.Next{}, errNothingNeeded
	}
	command := needed[0]
	past, err := c.pastFor(ctx, *last, command)
	if err != nil {
		return eventlog.Next{}, err
	}
	next, err := c.log.Decide(last, command)
	if err != nil {
		return eventlog.Next{}, err
	}
	// The timeline may have expired while its history was read.
	// A write would keep its key on record for another retention.
	if len(Needed(c.log, c.old, *last)) == 0 {
		return eventlog.Next{}, errNothingNeeded
	}
	if len(next.Events) == 0 {
		next.Number-- // A carry does not count as a command.
	}
	if next.Timeline.Pointers(command.ID) == (rules.Pointers{}) {
		return next, nil // The action has just expired.
	}
	next.Past = past
	// Only the fullest of timelines comes near the limit. It keeps the first event, which scheduled the action.
	for len(next.Past) > 1 && next.EncodedSize() > maxCarryBytes {
		next.Past = slices.Delete(next.Past, 1, 2)
	}
	return next, nil
}
