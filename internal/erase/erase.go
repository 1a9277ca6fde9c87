// Package erase removes a key's records from the log and from the broker's disk.
//
// An erase is a notice, a marker and then the overwriting. The notice tells tails to leave out what they may already
// have fetched. The marker is the timeline's next record, and alone makes the answer true: readers stop at it, and its
// wake finishes whatever the caller has left undone.
package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/rules"
)

const (
	// pauseRetry is how often an erase is looked at that waits for a pause of cleaning to end.
	pauseRetry = 30 * time.Second
	// roomRetry is how often one is looked at that waits for room.
	roomRetry = time.Hour
	// overwrittenInCall bounds a caller's wait, as the broker rewrites a block for each record.
	overwrittenInCall = 128
)

// Eraser erases in one namespace. It is safe for concurrent use.
type Eraser struct {
	log     *eventlog.Store
	guard   *guard.Guard
	notices notices
	padder  *padder
}

// New returns the eraser of a log.
func New(log *eventlog.Store, js jetstream.JetStream, g *guard.Guard) *Eraser {
	return &Eraser{log: log, guard: g, notices: notices{log: log, js: js}, padder: newPadder(log)}
}

// Erase is [eventlog.Store.Update] for a change that erases. It records that, and then overwrites what was erased.
func (e *Eraser) Erase(
	ctx context.Context, known eventlog.Record, change eventlog.Change,
) (eventlog.Record, rules.Decision, error) {
	notice, err := e.notices.post(ctx, e.log.AddressOf(&known))
	if err != nil {
		return eventlog.Record{}, rules.Decision{}, eventlog.WriteError(err, false)
	}
	marker, decision, err := e.log.Update(ctx, known, change)
	if errors.Is(err, eventlog.ErrDamaged) {
		// Nothing was erased. A notice that stayed would keep the key's earlier records from readers.
		_ = e.notices.withdraw(ctx, notice)
	}
	if err != nil {
		return marker, decision, err
	}
	if !marker.OverwriteAt.IsZero() {
		err = e.overwrite(ctx, marker, overwrittenInCall)
	}
	if err == nil {
		// An earlier notice must stay: it is all that tells of an erase that was cut short.
		err = e.notices.withdraw(ctx, notice)
	}
	if err != nil {
		e.log.Namespace().Logger.InfoContext(ctx, "an erase is recorded, and will be finished in the background",
			"kind", known.Timeline.Kind, "cause", err)
	}
	return marker, decision, nil
}

// IsDue reports whether a timeline's next upkeep is to finish an erase. A lapsed lease or an
// operation's step must not wait for the overwriting, so it comes first. Its write asks for another wake.
func IsDue(last eventlog.Record, now time.Time) bool {
	due := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	return due(last.OverwriteAt) && !due(last.Timeline.UpkeepAt())
}

// Finish does what an erase has left undone, and records how far it has come.
func (e *Eraser) Finish(ctx context.Context, last eventlog.Record) error {
	now := e.log.Now()
	copiesLeft, err := e.removeRest(ctx, last)
	var againAt time.Time
	switch {
	case errors.Is(err, errCleaningPaused):
		againAt = now.Add(pauseRetry)
	case errors.Is(err, eventlog.ErrStorageFull):
		againAt = now.Add(roomRetry)
		e.warnOfCopies(ctx, err)
	case errors.Is(err, errLimitTooSmall):
		e.warnOfCopies(ctx, err)
	case err != nil:
		return fmt.Errorf("finish an erase: %w", err)
	}
	decide := func(current *eventlog.Record) (eventlog.Next, error) {
		next, err := e.log.Decide(current, rules.Upkeep{})
		if next.ErasedThrough == last.ErasedThrough { // Otherwise there has been another erase since.
			next.OverwriteAt = againAt.Truncate(time.Microsecond)
			next.CutPast = copiesLeft
		}
		return next, err
	}
	_, _, err = e.log.Update(ctx, last, eventlog.Change{Decide: decide})
	return err
}

func (e *Eraser) warnOfCopies(ctx context.Context, why error) {
	const message = "an erase cannot reach the copies that a cut or a crash may have left on disk"
	e.log.Namespace().Logger.WarnContext(ctx, message, "error", why)
}

// removeRest overwrites what is left, and reports whether a cut or a crash may have left copies on disk.
func (e *Eraser) removeRest(ctx context.Context, last eventlog.Record) (copiesLeft bool, err error) {
	at := e.log.AddressOf(&last)
	notice, err := e.notices.last(ctx, at)
	if err != nil {
		return false, err
	}
	if err := e.overwrite(ctx, last, math.MaxInt); err != nil {
		return false, err
	}
	cutShort := notice != 0
	if cutShort {
		// The notice stays until the block is closed, as nothing else tells that the overwriting was cut short.
		err := e.padder.closeLastBlock(ctx, at.Shard())
		if err == nil || errors.Is(err, errLimitTooSmall) {
			err = cmp.Or(e.notices.withdrawThrough(ctx, at, notice), err)
		}
		if err != nil {
			return true, err
		}
	}
	floor, err := e.log.Floor(ctx, at.Shard())
	if err != nil || floor.Seq == 0 {
		return cutShort, err
	}
	return true, e.padder.closeFirstBlock(ctx, at.Shard())
}
