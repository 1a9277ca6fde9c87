package erase

import (
	"context"
	"errors"
	"slices"

	"github.com/unless/unless/internal/cleaner/carry"
	"github.com/unless/unless/internal/eventlog"
)

var errNotCarried = errors.New("a record that was read as gone still holds what the erase has kept")

// carryKept moves the payloads and the histories of what an erase has kept out of the records that are to be overwritten.
// It returns a record whose state needs none of those that it found. No later state can need them either.
func (e *Eraser) carryKept(ctx context.Context, last eventlog.Record) (eventlog.Record, error) {
	seqs := pointersThrough(last, last.ErasedThrough)
	if len(seqs) == 0 {
		return last, nil
	}
	var holders carry.OldRecords
	for _, seq := range seqs {
		holder, err := e.log.ReadAt(ctx, last, seq)
		if err != nil {
			return eventlog.Record{}, err
		}
		// One that is gone was carried by another process, or by the cleaner. Or the read was stale, which
		// checkCarried finds out.
		if holder.Seq != 0 {
			holders = append(holders, holder)
		}
	}
	carried, err := carry.Forward(ctx, e.log, holders, last)
	if err != nil {
		return eventlog.Record{}, err
	}
	// An operation that began before the carry may know the action only by a record that is about to go.
	if _, err := e.guard.Check(ctx, carried); err != nil {
		return eventlog.Record{}, err
	}
	// Another erase may have come meanwhile. What that one has kept is not known to be carried.
	carried.ErasedThrough = last.ErasedThrough
	return carried, nil
}

// checkCarried refuses the overwriting of a record that a kept action or series still needs. The next try then carries
// it.
func (e *Eraser) checkCarried(last eventlog.Record, seq uint64) error {
	last.Timeline = last.Timeline.Since(e.log.Horizon())
	if slices.Contains(pointersThrough(last, seq), seq) {
		return errNotCarried
	}
	return nil
}

// pointersThrough returns, in order, the records up to seq that the state points to.
func pointersThrough(r eventlog.Record, seq uint64) []uint64 {
	var seqs []uint64
	for _, id := range r.Timeline.IDs() {
		seqs = append(seqs, r.Timeline.Holders(id)...)
	}
	seqs = slices.DeleteFunc(seqs, func(pointer uint64) bool { return pointer == 0 || pointer > seq })
	slices.Sort(seqs)
	return slices.Compact(seqs)
}
