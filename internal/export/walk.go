package export

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	// keysAtOnce bounds the records that are in memory, and are looked up together.
	keysAtOnce = 32
	// maxRounds bounds how often a walk goes on for records that were moved from under it.
	maxRounds = 16
	// maxGaps bounds the gaps that a walk remembers. Beyond it they merge, which may repeat a key but misses none.
	maxGaps = 1 << 16
)

var errOutrun = errors.New("erases or the cleaner keep moving records faster than they are read; try again")

// walk reads one shard, and finds each key once without remembering any.
//
// A key is given at the last record that it had when the walk began. The cleaner or an erase may remove that record
// before the walk gets there, but only after it has written a later one, which names it as its predecessor. So a walk
// that has met gaps goes on past its end, and also gives the keys whose predecessors lie in those gaps.
type walk struct {
	Export
	shard int
	// end is where the shard ended when the walk began, and next the first sequence that it has not passed.
	end, next uint64
	// gaps has the stretches in which no record was read, in order.
	gaps []gap
	// skipped counts the sequences in the gaps.
	skipped uint64
	// found has the records whose keys are yet to be looked up.
	found []eventlog.Record
}

type gap struct{ first, last uint64 }

func (w *walk) run(ctx context.Context) error {
	w.next = 1
	for round := range maxRounds {
		asking, cancel := context.WithTimeout(ctx, readTimeout)
		first, end, err := w.Log.Head(asking, w.shard)
		cancel()
		if err != nil {
			return err
		}
		if round == 0 {
			w.end = end
		}
		skippedBefore := w.skipped
		w.skipTo(first)
		if err := w.readThrough(ctx, end); err != nil {
			return err
		}
		if w.skipped == skippedBefore {
			return nil
		}
	}
	return errOutrun
}

// readThrough scans again for as long as that gets further. A scan may end early on a replica that lags,
// or after a slow reader has kept it waiting, but it begins with a question to the leader.
func (w *walk) readThrough(ctx context.Context, end uint64) error {
	for w.next <= end {
		before := w.next
		var failure error
		err := w.Log.Scan(ctx, w.shard, w.next, func(record eventlog.Record, unreadable error) (bool, error) {
			if record.Seq > end {
				w.skipTo(end + 1)
				return false, nil
			}
			failure = w.visit(ctx, record, unreadable)
			return w.next <= end, failure
		})
		switch {
		case failure != nil:
			return failure
		case w.next > before:
		case err != nil:
			return err
		default:
			w.skipTo(end + 1)
		}
	}
	return w.flush(ctx)
}

func (w *walk) visit(ctx context.Context, record eventlog.Record, unreadable error) error {
	w.skipTo(record.Seq)
	if unreadable != nil {
		w.skipTo(record.Seq + 1)
		return w.LeftOut("", "", rules.LeftOut{Reason: OmitDamaged})
	}
	w.next = record.Seq + 1
	if !w.wantsKind(record.Timeline.Kind) || record.Seq > w.end && !w.missed(record.Prev) {
		return nil
	}
	if pending, leftOut := w.contents(record); len(pending)+len(leftOut) == 0 {
		return nil
	}
	w.found = append(w.found, record)
	if len(w.found) < keysAtOnce {
		return nil
	}
	return w.flush(ctx)
}

func (w *walk) skipTo(seq uint64) {
	if seq <= w.next {
		return
	}
	if len(w.gaps) < maxGaps {
		w.gaps = append(w.gaps, gap{first: w.next})
	}
	w.gaps[len(w.gaps)-1].last = seq - 1
	w.skipped += seq - w.next
	w.next = seq
}

func (w *walk) missed(seq uint64) bool {
	i, _ := slices.BinarySearchFunc(w.gaps, seq, func(g gap, seq uint64) int { return cmp.Compare(g.last, seq) })
	return i < len(w.gaps) && w.gaps[i].first <= seq
}

func (w *walk) flush(ctx context.Context) error {
	lookups, asking := errgroup.WithContext(ctx)
	for i := range w.found {
		lookups.Go(func() (err error) {
			w.found[i], err = w.lookUp(asking, w.found[i])
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	for _, last := range w.found {
		if err := w.key(ctx, last); err != nil {
			return err
		}
	}
	w.found = w.found[:0]
	return nil
}

// lookUp returns the last record of a key, or an empty one if the walk is to give the key at a later record.
func (w *walk) lookUp(ctx context.Context, record eventlog.Record) (eventlog.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	at := w.Log.AddressOf(&record)
	msg, err := w.Log.MessageFrom(ctx, at, record.Seq+1)
	if err != nil {
		return eventlog.Record{}, err
	}
	if msg != nil {
		if msg.Sequence <= w.end {
			return eventlog.Record{}, nil
		}
		record, err = w.Log.ReadUncached(ctx, at, msg.Sequence)
		if err != nil {
			return eventlog.Record{}, err
		}
	}
	// What a cancel-all covers must not come back to life because its steps have not reached the key yet.
	return w.Guard.Check(ctx, record)
}
