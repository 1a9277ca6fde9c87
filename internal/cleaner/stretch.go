package cleaner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/cleaner/carry"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/guard"
)

const (
	// readers and carriers are how many timelines are dealt with at once. Carries that wait together share a sync.
	readers, carriers = 32, 64
	// stepTimeout is less than a broker takes to come back from a power cut, which may have lost the carries before it.
	stepTimeout = 10 * time.Second
)

// stretch is a run of records that are old enough to be cut.
type stretch struct {
	// It covers the sequences from start up to but not including end.
	start, end uint64
	timelines  []*timeline
	byKey      map[string]*timeline
	records    int
	bytes      int64
	oldest     time.Time
	// forced says that it is to be cut whether or not that pays.
	forced bool
	// newest is the latest record that is known to have been in the log.
	newest eventlog.Position
	// reconnects is the connection's count from before any of it was read.
	reconnects uint64
	began      time.Time
	pace       pace
}

type timeline struct {
	old  carry.OldRecords
	need need
	// safe says that a stored state needs nothing of the stretch.
	safe bool
	// offset is its place in the stretch's pace.
	offset time.Duration
}

func (s *stretch) add(record eventlog.Record) {
	// The deleted records of a gap may still be on disk, where only dropping their block gets at them.
	s.forced = s.forced || record.Seq > s.end || record.CutPast
	s.end, s.newest = record.Seq+1, record.Position()
	s.records++
	s.pace.add(record.At)
	if record.Floor != 0 {
		return // A cut replaces it with another, so it frees nothing.
	}
	if s.bytes += record.Size(); s.oldest.IsZero() || record.At.Before(s.oldest) {
		s.oldest = record.At
	}
	if record.IsOwn() {
		return
	}
	key := record.Name()
	t := s.byKey[key]
	if t == nil {
		t = &timeline{offset: s.pace.offset}
		s.byKey[key], s.timelines = t, append(s.timelines, t)
	}
	t.old = append(t.old, record)
}

// stopBefore ends the stretch at a record that must stay.
func (s *stretch) stopBefore(seq uint64) { s.forced, s.end = s.forced || seq > s.end, seq }

// assess finds what each timeline needs. The stretch ends before one that cannot be read, which the error then tells of.
func (s *stretch) assess(ctx context.Context, log *eventlog.Store) (total tally, err error) {
	began := time.Now()
	err = s.each(ctx, readers, func(ctx context.Context, t *timeline) (err error) {
		if err = awaitOffset(ctx, began, t.offset); err == nil {
			t.need, err = assess(ctx, log, t.old)
		}
		t.safe = err == nil && t.need.bytes == 0
		return err
	})
	total.bytes = s.bytes
	for _, t := range s.timelines {
		total.copied, total.settled = total.copied+t.need.bytes, total.settled+t.need.settled
	}
	return total, err
}

// shorten ends the stretch before the first action that will soon expire, if what lies before that pays. It returns the tally of that part.
func (s *stretch) shorten(pays func(tally) bool) (before tally, ok bool) {
	n := slices.IndexFunc(s.timelines, func(t *timeline) bool { return t.need.settled > 0 })
	if n <= 0 {
		return before, false
	}
	end := s.timelines[n].old[0].Seq
	for _, t := range s.timelines[:n] {
		before.copied += t.need.bytes
		for _, record := range t.old {
			if record.Seq < end {
				before.bytes += record.Size()
			}
		}
	}
	if !pays(before) {
		return before, false
	}
	s.timelines, s.end = s.timelines[:n], end
	return before, true
}

// carry moves forward what the timelines need. The timekeeper has applied operations to the records up to applied.
func (s *stretch) carry(ctx context.Context, log *eventlog.Store, g *guard.Guard, applied uint64) error {
	return s.each(ctx, carriers, func(ctx context.Context, t *timeline) error {
		if t.need.bytes == 0 {
			return nil
		}
		last, err := t.need.last, error(nil)
		if t.old[len(t.old)-1].Seq > applied {
			last, err = g.Check(ctx, last)
		}
		if err == nil {
			last, err = carry.Forward(ctx, log, t.old, last)
		}
		if t.safe = err == nil; t.safe {
			t.need.last = last
		}
		return err
	})
}

// safeEnd returns how far the stretch may be cut, and the newest record on which that rests.
func (s *stretch) safeEnd() (end uint64, newest eventlog.Position) {
	end, newest = s.end, s.newest
	for _, t := range s.timelines {
		if !t.safe {
			end = min(end, t.old[0].Seq)
		} else if t.need.last.Seq > newest.Seq {
			newest = t.need.last.Position()
		}
	}
	return end, newest
}

// each calls do for the timelines, in order and some at a time, and takes no further one after an error.
func (s *stretch) each(ctx context.Context, workers int, do func(context.Context, *timeline) error) error {
	var (
		next   atomic.Int64
		failed atomic.Bool
		group  sync.WaitGroup
	)
	errs := make([]error, min(workers, len(s.timelines)))
	for w := range errs {
		group.Go(func() {
			for !failed.Load() {
				i := int(next.Add(1)) - 1
				if i >= len(s.timelines) {
					return
				}
				step, cancel := context.WithTimeout(ctx, stepTimeout)
				errs[w] = do(step, s.timelines[i])
				if cancel(); errs[w] != nil {
					failed.Store(true)
				}
			}
		})
	}
	group.Wait()
	var first error
	for _, err := range errs {
		if err != nil && (first == nil || !isFinal(err)) {
			first = err
		}
	}
	return first
}

// isFinal reports whether an error is the broker's or a record's clear answer, which leaves the results for other timelines valid.
func isFinal(err error) bool {
	return errors.Is(err, eventlog.ErrDamaged) || errors.Is(err, eventlog.ErrStorageFull)
}
