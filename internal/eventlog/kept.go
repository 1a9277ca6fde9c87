package eventlog

import (
	"context"
	"errors"
	"slices"
)

var errNotCarried = errors.New("a record that was read as gone still holds what the erase has kept")

// carryKept moves the payloads and the histories of what an erase has kept out of the records that are to be overwritten.
// It returns a record whose state needs none of those that it found. No later state can need them either.
func (s *Store) carryKept(ctx context.Context, last Record) (Record, error) {
	seqs := last.pointersThrough(last.ErasedThrough)
	if len(seqs) == 0 {
		return last, nil
	}
	var holders OldRecords
	for _, seq := range seqs {
		holder, err := s.ReadAt(ctx, last, seq)
		if err != nil {
			return Record{}, err
		}
		// One that is gone was carried by another process, or by the cleaner. Or the read was stale, which checkCarried finds out.
		if holder.Seq != 0 {
			holders = append(holders, holder)
		}
	}
	carried, err := s.Carry(ctx, holders, last)
	if err != nil {
		return Record{}, err
	}
	// An operation that began before the carry may know the action only by a record that is about to go.
	if _, err := s.AfterCarry(ctx, carried); err != nil {
		return Record{}, err
	}
	// Another erase may have come meanwhile. What that one has kept is not known to be carried.
	carried.ErasedThrough = last.ErasedThrough
	return carried, nil
}

// checkCarried refuses the overwriting of a record that a kept action or series still needs. The next try then carries it.
func (s *Store) checkCarried(last Record, seq uint64) error {
	last.Timeline = last.Timeline.Since(s.Horizon())
	if slices.Contains(last.pointersThrough(seq), seq) {
		return errNotCarried
	}
	return nil
}

// pointersThrough returns, in order, the records up to seq that the state points to.
func (r *Record) pointersThrough(seq uint64) []uint64 {
	var seqs []uint64
	for _, id := range r.Timeline.IDs() {
		pointers := r.Timeline.Pointers(id)
		seqs = append(seqs, pointers.Payload, pointers.Progress, pointers.History)
	}
	seqs = slices.DeleteFunc(seqs, func(pointer uint64) bool { return pointer == 0 || pointer > seq })
	slices.Sort(seqs)
	return slices.Compact(seqs)
}
