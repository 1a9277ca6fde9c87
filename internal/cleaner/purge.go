package cleaner

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
	"github.com/unless/unless/internal/store"
)

// maxPurges bounds how far the floor runs ahead of the purges: 8 GiB, at a block each.
const maxPurges = 1024

var errPaused = errors.New("cleaning is paused")

// purge is the dropping of the records below a floor.
type purge struct {
	floor store.Floor
	// at is when the carries are surely on disk. Until then a power cut could lose both copies.
	at     time.Time
	copied int64
}

func (sh *shard) purgeDue(ctx context.Context) error {
	for len(sh.purges) > 0 && time.Until(sh.purges[0].at) <= 0 {
		floor := sh.purges[0].floor
		switch err := sh.purgeBelow(ctx, floor.Seq, floor.Record); {
		case errors.Is(err, errPaused):
			return nil
		case err != nil:
			sh.purges = nil // The next pass reads the floor again, in whatever log it then finds.
			return err
		}
		sh.purges = sh.purges[1:]
	}
	return nil
}

// purgeBelow drops about a block at a time, as the shard's writes wait for each purge.
func (sh *shard) purgeBelow(ctx context.Context, seq uint64, allowedBy store.Position) error {
	for {
		info, err := sh.Space.LogInfo(ctx, sh.number)
		if err != nil || info.State.FirstSeq >= seq {
			return err
		}
		if err := sh.Space.Refresh(ctx); err != nil {
			return err
		}
		if sh.Space.CleaningPaused(sh.Clock.Now()) {
			return errPaused
		}
		state := info.State
		step := 2 * store.BlockBytes * (state.LastSeq - state.FirstSeq + 1) / max(state.Bytes, 1)
		below := min(state.FirstSeq+max(step, 1), seq)
		if err := sh.Store.Purge(ctx, sh.number, below, allowedBy); err != nil {
			return err
		}
		if below == seq {
			sh.Space.Nudge(space.NudgeCut, []byte(strconv.Itoa(sh.number)))
			return nil
		}
	}
}

// purgeFirst makes room for the floor's own record, in storage that is quite full.
func (sh *shard) purgeFirst(ctx context.Context, seq uint64, newest store.Position) error {
	if err := retry.Pause(ctx, sh.syncDelay()); err != nil {
		return err
	}
	if err := sh.purgeBelow(ctx, seq, newest); err != nil {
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
		if err := retry.Pause(ctx, max(time.Until(sh.purges[0].at), shortestPoll)); err != nil {
			return err
		}
		if err := sh.purgeDue(ctx); err != nil {
			return err
		}
	}
	return nil
}
