package loss

import (
	"context"
	"encoding/json"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
)

// mayLoseLastSecond reports whether this is the embedded broker with sync by interval. After a crash it empties the
// checkpoints, since its user has agreed to lose the last second. An extent that is some seconds old then shows a greater loss.
func (sh *shard) mayLoseLastSecond() bool { return sh.ns.SyncDelay() == broker.IntervalSyncDelay }

// syncedExtents keeps that extent up to date.
type syncedExtents struct {
	*shard
	// next is where the log ended at nextAt, and stored the extent that was last written.
	next, stored Extent
	nextAt       time.Time
	reconnects   uint64
}

// advance ignores errors: an older extent is only weaker evidence.
func (s *syncedExtents) advance(ctx context.Context) {
	if !s.mayLoseLastSecond() || time.Since(s.nextAt) < broker.IntervalSyncDelay {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	info, err := s.ns.LogInfo(ctx, s.number)
	if err != nil {
		return
	}
	// A broker that has restarted may have lost what it had then.
	reconnects := s.Conn.Stats().Reconnects
	if s.next != s.stored && reconnects == s.reconnects && s.next.Seen <= info.State.LastSeq {
		value, _ := json.Marshal(s.next) // It has only numbers.
		if _, err := s.Control.Put(ctx, s.key("synced"), value); err == nil {
			s.stored = s.next
		}
	}
	s.next, s.nextAt, s.reconnects = Extent{Seen: info.State.LastSeq}, time.Now(), reconnects
	if s.next.Seen != 0 {
		s.next.SeenAt = info.State.LastTime.UnixNano()
	}
}

func (sh *shard) forgetSynced(ctx context.Context) error {
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := sh.Control.Put(ctx, sh.key("synced"), nil)
		return err
	})
}
