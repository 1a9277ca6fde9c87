package bulk

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/server/internal/index"
)

// clockSlack allows for the clocks of other processes, by which their records are dated.
const clockSlack = 5 * time.Second

// moment is when a dry run began. The caller keeps it, so any server can take the command that follows.
type moment struct {
	At time.Time `json:"at"`
	// Ends has the last sequence of each shard. Unlike a stamp, it tells what arrived later.
	Ends []uint64 `json:"ends"`
}

func presentMoment(ctx context.Context, store *eventstore.Store, now time.Time) (moment, error) {
	m := moment{At: now.UTC(), Ends: make([]uint64, store.Shards())}
	for shard := range m.Ends {
		end, err := store.End(ctx, shard, eventstore.Position{})
		if err != nil {
			return moment{}, err
		}
		m.Ends[shard] = end
	}
	return m, nil
}

func parseMoment(text string, shards int) (m moment, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(raw, &m) != nil || !m.given() || len(m.Ends) != shards {
		return moment{}, input.Refuse("as_of", "is not from a dry run in this namespace")
	}
	return m, nil
}

func (m moment) given() bool { return !m.At.IsZero() }

func (m moment) String() string {
	raw, _ := json.Marshal(m) // A time of the clock always encodes.
	return base64.RawURLEncoding.EncodeToString(raw)
}

func (m moment) isBeforeScheduleOf(listed index.Listed) bool {
	shard, seq := listed.ScheduledAt()
	return m.given() && seq > m.Ends[shard]
}

// isLaterSeries reports whether a series was declared after the stamp or the dry run.
func (r *Run) isLaterSeries(series action.Series, occurrence *index.Listed) bool {
	switch {
	case r.isAfterStamp(series.IssuedAt):
		return true
	case !r.asOf.given():
		return false
	case occurrence == nil:
		return series.IssuedAt.After(r.asOf.At)
	}
	// A series that was there before may have been declared again, or have made its next occurrence.
	return !series.IssuedAt.Before(r.asOf.At) && r.asOf.isBeforeScheduleOf(*occurrence)
}

func (r *Run) isAfterStamp(issuedAt time.Time) bool {
	return !r.request.IssuedAt.IsZero() && issuedAt.After(r.request.IssuedAt)
}

// isLater reports whether an action was issued after the stamp, or began to match after the dry run.
func (r *Run) isLater(ctx context.Context, listed index.Listed) (bool, error) {
	switch {
	case r.isAfterStamp(listed.IssuedAt):
		return true, nil
	case r.asOf.isBeforeScheduleOf(listed):
		// An operation covers what was stamped before it, however late that arrives.
		return !r.scope.durable || !listed.IssuedAt.Before(r.asOf.At), nil
	case r.request.AsOf == "", r.scope.wholeKeys, listed.Changed.Before(r.asOf.At.Add(-clockSlack)):
		return false, nil
	case r.scope.endsSeries && listed.State == action.StateWaiting:
		return false, nil // It has waited since it was scheduled.
	}
	matched, err := r.matchedAtDryRun(ctx, listed)
	return !matched, err
}

// matchedAtDryRun looks an action that has changed up in its key's history.
func (r *Run) matchedAtDryRun(ctx context.Context, listed index.Listed) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, r.config.ReadTimeout)
	defer cancel()
	store := r.config.Scheduler.Store()
	records, err := store.History(ctx, listed.Kind, listed.Key)
	if err != nil {
		return false, err
	}
	var then eventstore.Record
	for _, record := range records {
		if record.Seq <= r.asOf.Ends[record.Shard] {
			then = record
		}
	}
	earlier, found := then.Action(listed.ID)
	// A record that is older than the retention no longer tells how its actions stood.
	if !found || r.engine.Now().Sub(then.At) > store.Retention() {
		return false, nil
	}
	// Force was confirmed for those that were superseded then, and for no other.
	newlySuperseded := listed.Superseded && !eventlog.RecordOf(then).Timeline.Superseded(listed.ID)
	return r.scope.filter.Admits(earlier) && !newlySuperseded, nil
}
