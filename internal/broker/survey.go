package broker

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// A key that runs once has a record for its schedule, its start and its end.
	recordsPerKey = 3
	// recordBytes is a generous size for a record without a payload.
	recordBytes = 700
	// largeRecordBytes bounds what is kept for a record where keys are long or have several actions.
	largeRecordBytes = 2000
)

// Survey is what the broker says of itself.
type Survey struct {
	// Room is how many more bytes new schedules may take. It leaves a margin,
	// and room for the actions that are already waiting to run or be cancelled.
	Room int64
	// TriggerRoom is what triggers that change a debounced action may take beyond that.
	TriggerRoom int64
	// RoomFor is what all other writes may take.
	RoomFor Rooms
	// Taken is the share of what schedules may take that is used or kept for waiting actions. At 1 they are refused. It is 0 with no limit.
	Taken float64
	// Limit is the storage limit that gives the least room, or 0 if none is set.
	Limit int64
	// Used is the bytes that count against Limit: a shard's, or the whole account's.
	// With no limit, it is the bytes in one copy of all the shards.
	Used int64
	// Cluster is nil on a single server.
	Cluster *Cluster
	// BrokerTime lies between Asked and Answered, which are by the caller's clock.
	BrokerTime, Asked, Answered time.Time
}

// Survey asks every shard and the account how they stand, and takes up a changed retention.
func (s *Namespace) Survey(ctx context.Context, now func() time.Time) (Survey, error) {
	asked := time.Now()
	survey, infos, err := s.survey(ctx, now)
	if err != nil {
		return Survey{}, err
	}
	s.adopt(infos[0].Config, asked)
	return survey, nil
}

// survey also returns each shard's own answer.
func (s *Namespace) survey(ctx context.Context, now func() time.Time) (Survey, []*jetstream.StreamInfo, error) {
	survey := Survey{Room: math.MaxInt64, RoomFor: unlimitedRooms()}
	// All are asked at once, so that a survey takes one round trip however many shards there are.
	var asking errgroup.Group
	var account *jetstream.AccountInfo
	infos := make([]*jetstream.StreamInfo, len(s.handles.Logs))
	for shard, log := range s.handles.Logs {
		asking.Go(func() (err error) {
			if shard == 0 {
				survey.Asked = now()
				defer func() { survey.Answered = now() }()
			}
			if infos[shard], err = log.Info(ctx); err != nil {
				return fmt.Errorf("stream %s: %w", s.logName(shard), err)
			}
			return checkLed(infos[shard])
		})
	}
	asking.Go(func() (err error) {
		if account, err = s.handles.JS.AccountInfo(ctx); err != nil {
			return fmt.Errorf("account: %w", err)
		}
		return nil
	})
	if err := asking.Wait(); err != nil {
		return Survey{}, nil, err
	}
	survey.BrokerTime = infos[0].TimeStamp
	survey.Cluster = s.clusterOf(infos)

	var usedByAll, owedByAll int64
	for _, info := range infos {
		owed := owedTo(info.State)
		usedByAll += int64(info.State.Bytes)
		owedByAll += owed
		survey.consider(usage{limit: info.Config.MaxBytes, used: int64(info.State.Bytes), owed: owed, copies: 1})
	}
	tier, tiered := account.Tiers["R"+strconv.Itoa(s.Replicas())]
	copies, limit := int64(s.Replicas()), account.Limits.MaxStore
	used := account.Store
	if tiered {
		// A tier's limit counts one copy, and its use counts them all.
		limit, used = tier.Limits.MaxStore*copies, tier.Store
	}
	// The account leaves out what a node that is away has yet to store.
	used = max(used, uint64(usedByAll*copies))
	survey.consider(usage{limit: limit, used: int64(used), owed: owedByAll * copies, copies: copies})
	if survey.Limit == 0 {
		survey.Used = usedByAll
	}
	return survey, infos, nil
}

func checkLed(info *jetstream.StreamInfo) error {
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return fmt.Errorf("stream %s %w", info.Config.Name, retry.ErrNoLeader)
	}
	return nil
}

// owedTo is the room for a start and an end on every key. The counts cannot
// show which keys still wait, as one long history hides many short ones.
func owedTo(log jetstream.StreamState) int64 {
	mean := int64(log.Bytes / max(log.Msgs, 1))
	return (recordsPerKey - 1) * int64(log.NumSubjects) * min(max(mean+mean/4, recordBytes), largeRecordBytes)
}

// Cost is about the room that a new action takes, over its life.
func Cost(keyBytes, payloadBytes int) int64 {
	return int64(recordsPerKey*(recordBytes+keyBytes) + payloadBytes)
}

// TriggerCost is about the room that one change of a debounced action takes.
func TriggerCost(keyBytes, payloadBytes int) int64 {
	return int64(2*recordBytes + keyBytes + payloadBytes)
}
