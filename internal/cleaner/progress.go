package cleaner

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
)

// progress is what a shard's cleaner has found out, as the control bucket has it. It only saves work, but without it a
// process that never lives for as long as a survey takes would never cut. Every cut still reads and checks its own stretch.
type progress struct {
	// FloorOp names the record of the floor from which the survey began.
	FloorOp string `json:"floor_op,omitempty"`
	Target  uint64 `json:"target,omitempty"`

	Next    uint64    `json:"next,omitempty"`
	Bytes   int64     `json:"bytes,omitempty"`
	Copied  int64     `json:"copied,omitempty"`
	Settled int64     `json:"settled,omitempty"`
	AgainAt time.Time `json:"again_at,omitzero"`
	terms
}

// terms is what a survey's findings rest on, beside the records.
type terms struct {
	Retention  time.Duration `json:"retention"`
	NearlyFull bool          `json:"nearly_full,omitempty"`
}

func (sh *shard) progressKey() string { return "survey." + strconv.Itoa(sh.number) }

// saveProgress ignores errors, since the cleaner must go on when storage is full.
func (sh *shard) saveProgress(ctx context.Context) {
	now := progress{
		FloorOp: sh.floor.Record.Op, Target: sh.target, terms: sh.terms,
		Next: sh.survey.next, Bytes: sh.survey.bytes, Copied: sh.survey.copied, Settled: sh.survey.settled,
		AgainAt: sh.survey.againAt,
	}
	if now == sh.saved {
		return
	}
	value, err := json.Marshal(now)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if _, err := sh.Control.Put(ctx, sh.progressKey(), value); err == nil {
		sh.saved = now
	}
}

// loadProgress takes up where the last cleaner of the shard stopped, as far as that fits a log which ends at lastSeq.
// What cannot be read counts as no progress.
func (sh *shard) loadProgress(ctx context.Context, lastSeq uint64) {
	sh.target, sh.survey = 0, survey{}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	value, _, err := kv.Load(ctx, sh.Control, sh.progressKey())
	var stored progress
	if err != nil || json.Unmarshal(value, &stored) != nil || max(stored.Target, stored.Next) > lastSeq+1 {
		return
	}
	sh.saved, sh.target, sh.terms = stored, stored.Target, stored.terms
	// A time further off was set by a clock that was wrong.
	latest := sh.Clock.Now().Add(resurveyDelay(stored.Retention, stored.Bytes))
	if stored.FloorOp == sh.floor.Record.Op && !stored.AgainAt.After(latest) {
		found := tally{bytes: stored.Bytes, copied: stored.Copied, settled: stored.Settled}
		sh.survey = survey{tally: found, next: stored.Next, againAt: stored.AgainAt}
	}
}
