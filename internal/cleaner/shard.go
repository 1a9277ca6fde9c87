package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

var errFuture = errors.New("the log has a long run of records from the future, so a clock is or was wrong")

// shard is the cleaning of one shard. All of it can be found again from the log.
type shard struct {
	*Cleaner
	number int
	limits limits
	// halvings is how often the stretches have been halved, so that a broker that often fails can still finish one.
	halvings int
	// stretchRecords bounds the next stretch, beside the limit in bytes.
	stretchRecords int

	floor eventlog.Floor
	// purges has the floors whose records have not been dropped yet, oldest first.
	purges    []purge
	restUntil time.Time
	// target is how far it has been decided to cut. The floor follows it, a stretch at a time.
	target uint64
	survey survey
	terms  terms
	// saved is the progress that was last stored, and loaded says that the stored one has been read.
	saved  progress
	loaded bool
}

// survey is a look at the records from the floor on, which have not been worth cutting so far.
type survey struct {
	tally
	// next is the first sequence that it has not seen.
	next uint64
	// Actions end, so the look is taken again from againAt on. That is zero until it has reached the young records.
	againAt time.Time
}

// pass cuts all that is now to be cut.
func (sh *shard) pass(ctx context.Context) error {
	if err := sh.Store.Losses().Check(ctx, sh.number); err != nil {
		return err
	}
	if err := sh.refresh(ctx); err != nil {
		return err
	}
	for again := true; again; {
		if err := sh.purgeDue(ctx); err != nil || sh.Namespace.CleaningPaused(sh.Clock.Now()) {
			return err
		}
		var err error
		again, err = sh.scan(ctx)
		// Unless a purge is about to make room, nothing else would.
		if errors.Is(err, eventlog.ErrStorageFull) && len(sh.purges) == 0 {
			var thinErr error
			again, thinErr = sh.thin(ctx)
			if again || thinErr != nil {
				err = thinErr
			}
		}
		if err != nil {
			if !isFinal(err) {
				sh.halvings = min(sh.halvings+1, maxHalvings)
			}
			return cmp.Or(sh.purgeDue(ctx), err)
		}
	}
	return sh.purgeDue(ctx)
}

func (sh *shard) refresh(ctx context.Context) error {
	storage, err := retry.Get(ctx, func(ctx context.Context) (limits, error) {
		found, err := sh.Namespace.Survey(ctx, time.Now)
		return newLimits(found, sh.Store.Shards(), sh.Namespace.Replicas()), err
	})
	if err != nil {
		return err
	}
	sh.limits = storage
	sh.limits.stretchBytes >>= sh.halvings
	floor, err := sh.Store.Floor(ctx, sh.number)
	if err != nil {
		return err
	}
	info, err := sh.Namespace.LogInfo(ctx, sh.number)
	if err != nil {
		return err
	}
	first := info.State.FirstSeq
	if floor.Record != sh.floor.Record || !sh.loaded {
		// This cleaner is new, or another has been here, or the log was restored.
		sh.floor, sh.purges, sh.loaded = floor, nil, true
		sh.loadProgress(ctx, info.State.LastSeq)
	}
	now := terms{Retention: sh.Store.Retention(), NearlyFull: sh.limits.nearlyFull}
	if now.Retention != sh.terms.Retention || now.NearlyFull && !sh.terms.NearlyFull {
		sh.survey = survey{}
	}
	if now.Retention > sh.terms.Retention {
		sh.target = 0 // Some of the records before it may have become young again.
	}
	sh.terms = now
	if first < floor.Seq && len(sh.purges) == 0 {
		if err := sh.findPurges(ctx, info); err != nil {
			return err
		}
	}
	endsInGap, err := sh.endsInGap(ctx, info.State)
	if err != nil {
		return err
	}
	if floor.Seq == 0 && first > 1 || endsInGap {
		// The first release has deleted the head or the end record by record, and a crash could bring some back.
		// A scan sees a gap only by the record after it, which on a quiet log is this one.
		if err := sh.raiseFloor(ctx, max(first, floor.Seq), 0); !errors.Is(err, eventlog.ErrStorageFull) {
			return err
		}
	}
	if !sh.survey.againAt.IsZero() && !sh.Clock.Now().Before(sh.survey.againAt) {
		sh.survey = survey{}
	}
	return nil
}

func (sh *shard) endsInGap(ctx context.Context, state jetstream.StreamState) (bool, error) {
	if state.FirstSeq+state.Msgs > state.LastSeq || state.Msgs == 0 {
		return false, nil
	}
	hasLast, err := sh.Namespace.HasAfter(ctx, sh.number, state.LastSeq-1)
	return !hasLast, err
}

// scan reads the old records that it has not dealt with, a stretch at a time. It reports whether to scan again at once.
func (sh *shard) scan(ctx context.Context) (again bool, err error) {
	retention, began, stopwatch := sh.Store.Retention(), sh.Clock.Now(), time.Now()
	// A record from the future was written by a wrong clock, and must not keep the older ones behind it from being cut.
	oldBefore, future := sh.Store.Horizon().Add(-margin(retention)), sh.Clock.Now().Add(time.Hour)
	s := sh.newStretch()
	var ahead []eventlog.Record
	var aheadBytes int64
	var blocked error
	next := s.start
	err = sh.Store.Scan(ctx, sh.number, s.start, func(record eventlog.Record, why error) (more bool, err error) {
		// A record that is damaged would otherwise be cut as if it had been deleted.
		if record.Seq > next {
			if err := sh.Store.Losses().CheckGap(ctx, sh.number, next, record.Seq-1); err != nil {
				return false, err
			}
		}
		next = record.Seq + 1
		switch {
		case why == nil && record.At.After(future) && aheadBytes < sh.limits.stretchBytes:
			ahead, aheadBytes = append(ahead, record), aheadBytes+record.Size()
			return true, nil
		case why == nil && record.At.After(future):
			blocked = fmt.Errorf("%w: sequence %d is dated %s", errFuture, record.Seq, record.At.Format(time.RFC3339))
			return false, nil
		case why != nil || !record.At.Before(oldBefore):
			if blocked = why; len(ahead) == 0 {
				s.stopBefore(record.Seq)
			}
			return false, nil
		}
		for _, passed := range append(ahead, record) {
			s.add(passed)
		}
		// What lies past the target has not been weighed, so it belongs to the next stretch.
		atTarget := s.start < sh.target && sh.target <= s.end
		ahead, aheadBytes = nil, 0
		if s.bytes < sh.limits.stretchBytes && s.records < sh.stretchRecords && !atTarget {
			return true, awaitOffset(ctx, s.began, s.pace.offset)
		}
		end := s.end
		if err := sh.take(ctx, s); err != nil {
			return false, err
		}
		sh.stretchRecords = max(sh.stretchRecords, 2*s.records)
		sh.saveProgress(ctx)
		s = sh.newStretch()
		again = s.start != end || sh.Namespace.CleaningPaused(sh.Clock.Now())
		return !again, nil
	})
	if err != nil || again {
		return again, err
	}
	overdue := s.bytes > 0 && (s.oldest.Before(oldBefore.Add(-batchDelay(retention))) || sh.limits.nearlyFull)
	if s.end > s.start && (overdue || s.forced || s.start < sh.target) {
		end := s.end
		if err := sh.take(ctx, s); err != nil {
			return false, err
		}
		again = sh.newStretch().start != end
	}
	if sh.survey.next != 0 && sh.survey.againAt.IsZero() {
		// If the clock has jumped during the scan, its findings are already that much older.
		sh.survey.againAt = began.Add(time.Since(stopwatch) + resurveyDelay(retention, sh.survey.bytes))
	}
	// A survey that is shorter than a first stretch is quickly taken again, so a small log costs no writes.
	if sh.stretchRecords > firstStretchRecords || sh.saved != (progress{}) {
		sh.saveProgress(ctx)
	}
	if again {
		return true, nil
	}
	return false, blocked
}

func (sh *shard) newStretch() *stretch { return sh.stretchFrom(max(sh.floor.Seq, sh.survey.next, 1)) }

func (sh *shard) stretchFrom(start uint64) *stretch {
	return &stretch{
		start: start, end: start, byKey: map[string]*timeline{}, reconnects: sh.Conn.Stats().Reconnects,
		began: time.Now(), pace: pace{off: sh.limits.nearlyFull, again: start < sh.target},
	}
}

// take cuts a stretch, or adds it to the survey. If the survey then pays, the next scan goes back to the floor to cut it.
func (sh *shard) take(ctx context.Context, s *stretch) error {
	cost, blocked := s.assess(ctx, sh.Store)
	if blocked != nil && !isFinal(blocked) {
		return blocked
	}
	var rest survey
	if s.start >= sh.target {
		pays := func(t tally) bool { return sh.survey.plus(t).pays(sh.limits.nearlyFull) }
		tooOld := s.bytes > 0 && s.oldest.Before(sh.Store.Horizon().Add(-longestStay))
		worthCutting := s.forced || tooOld || pays(cost)
		if end := s.end; !worthCutting {
			var before tally
			before, worthCutting = s.shorten(pays)
			rest = survey{tally: cost.minus(before), next: end}
		}
		if !worthCutting {
			sh.survey.tally = sh.survey.plus(cost)
			if blocked == nil {
				sh.survey.next = s.end
			} else {
				sh.survey = survey{}
			}
			return blocked
		}
		sh.target, sh.survey = s.end, survey{}
	}
	if s.start > max(sh.floor.Seq, 1) {
		return nil
	}
	if err := cmp.Or(sh.cut(ctx, s, cost.copied), blocked); err != nil {
		return err
	}
	// Under a steady load a little more has expired by now, so reading the rest again at once would never end.
	if sh.floor.Seq == s.end {
		sh.survey = rest
	}
	return nil
}

// cut carries what a stretch at the floor still holds, and raises the floor as far as that has got.
func (sh *shard) cut(ctx context.Context, s *stretch, copied int64) error {
	if err := sh.awaitSpareRoom(ctx, copied); err != nil {
		return err
	}
	// A pause may have begun during the scan.
	if err := sh.Namespace.Refresh(ctx); err != nil || sh.Namespace.CleaningPaused(sh.Clock.Now()) {
		return err
	}
	applied, err := sh.Guard.AppliedThrough(ctx, sh.number)
	if err != nil {
		return err
	}
	blocked := s.carry(ctx, sh.Store, sh.Guard, applied)
	if blocked != nil && !isFinal(blocked) {
		return blocked
	}
	end, newest := s.safeEnd()
	if end <= s.start {
		return blocked
	}
	// A floor must never be stored without the carries that it relies on, or payloads would be lost. It follows them in
	// the same log, which is enough unless the broker crashed and lost them since. These two checks rule that out.
	if err := sh.Store.Has(ctx, sh.number, newest); err != nil {
		return err
	}
	if sh.Conn.Stats().Reconnects != s.reconnects {
		return eventlog.ErrInterrupted
	}
	err = sh.raiseFloor(ctx, end, copied)
	if errors.Is(err, eventlog.ErrStorageFull) {
		err = sh.purgeFirst(ctx, end, newest)
	}
	if err == nil {
		if sh.halvings > 0 {
			sh.halvings, sh.limits.stretchBytes = sh.halvings-1, 2*sh.limits.stretchBytes
		}
		err = sh.purgeDue(ctx)
	}
	return cmp.Or(err, blocked)
}

func (sh *shard) raiseFloor(ctx context.Context, seq uint64, copied int64) error {
	if err := sh.Store.Losses().Allow(ctx, sh.number); err != nil {
		return err
	}
	floor, err := sh.Store.RaiseFloor(ctx, sh.number, sh.floor, seq)
	if err == nil {
		sh.floor, sh.purges = floor, append(sh.purges, purge{floor: floor, at: time.Now().Add(sh.syncDelay()), copied: copied})
	}
	return err
}
