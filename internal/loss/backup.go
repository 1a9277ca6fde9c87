package loss

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/unless/unless/internal/health"
)

// A backup holds every shard in two cases. A final one does so in the old namespace. Any other does so in the namespace
// that it is restored into, since that lacks the cancels which came after it.

// heldError is an [ErrHeld] with its own words.
type heldError string

func (e heldError) Error() string        { return string(e) }
func (e heldError) Is(target error) bool { return target == ErrHeld }

func (r holdState) restoredErr() error {
	if r.RestoredTo.IsZero() {
		return nil
	}
	return heldError(fmt.Sprintf("it was restored from a backup, and nothing starts: repeat the cancels, erases and "+
		"schedules that were given since %s, and then run `unless repair`", r.RestoredTo.UTC().Format(time.RFC3339)))
}

func (r holdState) closedErr() error {
	if r.ClosedAt.IsZero() {
		return nil
	}
	return heldError(fmt.Sprintf("a final backup began at %s, so nothing starts here and commands are refused: "+
		"use its new place, or open it again with `unless repair`", r.ClosedAt.UTC().Format(time.RFC3339)))
}

// reportBackupHolds has the first shard speak for all. It is the first to be held, and the last to be released.
func (sh *shard) reportBackupHolds(ctx context.Context, stored holdState) {
	if sh.number == 0 {
		sh.ns.Health.Report(ctx, health.Restored, "the namespace", stored.restoredErr())
		sh.ns.Health.Report(ctx, health.Closed, "the namespace", stored.closedErr())
	}
}

// HoldForFinalBackup stops every shard's starts, as each process hears of it. It lasts until [Detector.Accept].
func (d *Detector) HoldForFinalBackup(ctx context.Context, now time.Time) error {
	for _, sh := range d.shards {
		err := sh.update(ctx, func(r *holdState) bool {
			first := r.ClosedAt.IsZero()
			r.ClosedAt = now.UTC()
			return first
		})
		if err != nil {
			return err
		}
		sh.verdict.Store(nil)
	}
	d.ns.Nudge(Nudge, nil)
	return nil
}

// CountMissing returns how many of a shard's sequences are known to be lost.
func (d *Detector) CountMissing(ctx context.Context, number int) (count uint64, err error) {
	stored, _, err := d.shards[number].load(ctx)
	for _, stretch := range stored.Missing {
		count += stretch[1] - stretch[0] + 1
	}
	return count, err
}

// ControlAfterRestore returns a backup's keys of the control bucket as the restored namespace is to have them. Every shard
// is held, unless the time from which commands are lacking is zero. A hold that the old namespace had for another cause stays.
func ControlAfterRestore(backedUp map[string][]byte, shards int, lacksFrom time.Time) (map[string][]byte, error) {
	control := map[string][]byte{}
	maps.Copy(control, backedUp)
	for number := range shards {
		key := "hold." + strconv.Itoa(number)
		var state holdState
		if len(control[key]) > 0 {
			if err := json.Unmarshal(control[key], &state); err != nil {
				return nil, fmt.Errorf("read the hold of shard %d: %w", number, err)
			}
		}
		state.ClosedAt, state.ReportedBytes = time.Time{}, 0
		if state.RestoredTo.IsZero() {
			state.RestoredTo = lacksFrom
		}
		value, err := json.Marshal(state)
		if err != nil {
			return nil, err
		}
		control[key] = value
	}
	return control, nil
}
