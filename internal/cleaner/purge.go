package cleaner

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

const (
	// maxPurges bounds how far the floor runs ahead of the purges: 8 GiB, at a block each.
	maxPurges = 1024
	// The shard's writes wait for a purge. Most of that is the broker writing its index of all keys, however
	// little is dropped. So a purge takes several blocks if it can, and the next one rests for many times as long.
	blocksPerPurge, purgeRest = 16, 10
)

var errPaused = errors.New("cleaning is paused")

// purge is the dropping of the records below a floor.
type purge struct {
	floor eventlog.Floor
	// at is when the carries are surely on disk. Until then a power cut could lose both copies.
	at     time.Time
	copied int64
}

// findPurges takes over the purges that an earlier cleaner has left. The newest floor alone would not do: if each
// cleaner raised another and died before that was on disk, none would ever purge.
func (sh *shard) findPurges(ctx context.Context, log *jetstream.StreamInfo) error {
	wait := sh.syncDelay() - log.TimeStamp.Sub(sh.floor.StoredAt)
	if wait > 0 {
		synced, err := sh.Store.FloorBefore(ctx, sh.number, log.State.FirstSeq, sh.floor, log.TimeStamp.Add(-sh.syncDelay()))
		if err != nil {
			return err
		}
		if synced.Seq > log.State.FirstSeq {
			sh.purges = append(sh.purges, purge{floor: synced, at: time.Now()})
		}
	}
	sh.purges = append(sh.purges, purge{floor: sh.floor, at: time.Now().Add(wait)})
	return nil
}

// nextPurge returns when a purge may next be made. There must be one to come.
func (sh *shard) nextPurge() time.Time {
	if sh.restUntil.After(sh.purges[0].at) {
		return sh.restUntil
	}
	return sh.purges[0].at
}

// purgeDue makes one purge, if it is time for one.
func (sh *shard) purgeDue(ctx context.Context) error {
	if len(sh.purges) == 0 || time.Until(sh.nextPurge()) > 0 {
		return nil
	}
	floor := sh.purges[0].floor
	for _, p := range sh.purges {
		if time.Until(p.at) <= 0 {
			floor = p.floor
		}
	}
	began := time.Now()
	first, err := sh.purgeToward(ctx, floor.Seq, floor.Record)
	switch {
	case errors.Is(err, errPaused):
		return nil
	case err != nil:
		sh.purges = nil // The next pass reads the floor again, in whatever log it then finds.
		return err
	}
	sh.restUntil = time.Now().Add(purgeRest * min(time.Since(began), time.Second))
	sh.purges = slices.DeleteFunc(sh.purges, func(p purge) bool { return p.floor.Seq <= first })
	return nil
}

// purgeToward drops some or all of the records below seq, and returns the first sequence that is left.
func (sh *shard) purgeToward(ctx context.Context, seq uint64, allowedBy eventlog.Position) (first uint64, err error) {
	info, err := sh.Namespace.LogInfo(ctx, sh.number)
	if err != nil || info.State.FirstSeq >= seq {
		return seq, err
	}
	if err := sh.checkMayRemove(ctx); err != nil {
		return 0, err
	}
	state := info.State
	step := blocksPerPurge * eventlog.BlockBytes * (state.LastSeq - state.FirstSeq + 1) / max(state.Bytes, 1)
	first = min(state.FirstSeq+max(step, 1), seq)
	if err := sh.Store.Purge(ctx, sh.number, first, allowedBy); err != nil {
		return 0, err
	}
	sh.Namespace.Nudge(broker.NudgeCut, []byte(strconv.Itoa(sh.number)))
	return first, nil
}

func (sh *shard) checkMayRemove(ctx context.Context) error {
	if err := sh.Namespace.Refresh(ctx); err != nil {
		return err
	}
	if sh.Namespace.CleaningPaused(sh.Clock.Now()) {
		return errPaused
	}
	return sh.Store.Losses().Allow(ctx, sh.number)
}

// purgeFirst makes room for the floor's own record, in storage that is quite full.
func (sh *shard) purgeFirst(ctx context.Context, seq uint64, newest eventlog.Position) error {
	if err := retry.Pause(ctx, sh.syncDelay()); err != nil {
		return err
	}
	if _, err := sh.purgeToward(ctx, seq, newest); err != nil {
		return err
	}
	return sh.raiseFloor(ctx, seq, 0)
}

// awaitSpareRoom holds carries back while earlier ones wait for their purge, so that they leave room for cancels.
func (sh *shard) awaitSpareRoom(ctx context.Context, bytes int64) error {
	for len(sh.purges) > 0 {
		waiting := bytes
		for _, p := range sh.purges {
			waiting += p.copied
		}
		if waiting <= sh.limits.spareBytes && len(sh.purges) < maxPurges {
			break
		}
		if err := retry.Pause(ctx, max(time.Until(sh.nextPurge()), shortestPoll)); err != nil {
			return err
		}
		if err := sh.purgeDue(ctx); err != nil {
			return err
		}
	}
	return nil
}
