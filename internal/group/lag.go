package group

import (
	"context"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
)

// Lag is how far a group is behind in one shard.
type Lag struct {
	// Reached is the sequence up to which all is handled, and End is the log's last.
	Reached, End uint64
	// Age is that of the first record after Reached, by the broker's clock. It is 0 if there is none.
	Age time.Duration
}

// Lag works in any process, whichever holds the shard.
func (g *Group) Lag(ctx context.Context, shard int) (Lag, error) {
	log := eventlog.Of(g.store)
	reached, err := g.reached(ctx, shard)
	if err != nil {
		return Lag{}, err
	}
	info, err := log.Namespace().LogInfo(ctx, shard)
	if err != nil {
		return Lag{}, err
	}
	lag := Lag{Reached: reached.Seq, End: reached.Seq}
	if info.State.LastSeq <= reached.Seq {
		return lag, nil
	}
	// The log may end in records that were removed.
	next, err := broker.Next(ctx, log.Stream(shard), ">", reached.Seq+1)
	if next != nil {
		lag.End, lag.Age = info.State.LastSeq, max(info.TimeStamp.Sub(next.Time), 0)
	}
	return lag, err
}
