package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// maxBookkeeping bounds the records of bookkeeping that are stepped over at the head of a shard.
const maxBookkeeping = 32

// Storage is what operators are shown of a namespace's use of the broker.
type Storage struct {
	// Used, Limit and Taken are as in [Survey].
	Used, Limit int64
	Taken       float64
	// OldestAge is that of the oldest record of any key, by the broker's clock. It is 0 only if there is none.
	OldestAge time.Duration
	// Cluster is nil on a single server.
	Cluster *Cluster
}

// Storage asks the broker for the figures.
func (s *Namespace) Storage(ctx context.Context) (Storage, error) {
	survey, infos, err := s.survey(ctx, time.Now)
	if err != nil {
		return Storage{}, err
	}
	var asking errgroup.Group
	ages := make([]time.Duration, len(infos))
	for shard, info := range infos {
		asking.Go(func() error {
			written, err := s.oldestRecord(ctx, shard, info.State)
			if err != nil {
				return fmt.Errorf("stream %s: %w", s.logName(shard), err)
			}
			if !written.IsZero() {
				ages[shard] = max(info.TimeStamp.Sub(written), 1)
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return Storage{}, err
	}
	return Storage{
		Used: survey.Used, Limit: survey.Limit, Taken: survey.Taken, OldestAge: slices.Max(ages), Cluster: survey.Cluster,
	}, nil
}

// oldestRecord returns when a shard's first record of a key was written, or zero if it has none.
// The cleaner's own records do not count: the last of them stays for good, and would make an idle log look ever older.
func (s *Namespace) oldestRecord(ctx context.Context, shard int, state jetstream.StreamState) (time.Time, error) {
	if state.Msgs == 0 {
		return time.Time{}, nil
	}
	log, bookkeeping := s.handles.Logs[shard], s.LogPrefix(shard)+"$log."
	// Asking for bookkeeping alone spares the usual case the reading of a payload.
	msg, err := Next(ctx, log, bookkeeping+">", state.FirstSeq)
	if err != nil || msg == nil || msg.Sequence != state.FirstSeq {
		return state.FirstTime, err
	}
	if state.NumSubjects == 1 {
		return time.Time{}, nil
	}
	for range maxBookkeeping {
		if msg, err = Next(ctx, log, s.LogPrefix(shard)+">", msg.Sequence+1); err != nil || msg == nil {
			return time.Time{}, err
		}
		if !strings.HasPrefix(msg.Subject, bookkeeping) {
			break
		}
	}
	return msg.Time, nil
}
