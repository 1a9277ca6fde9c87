package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker/retry"
)

// metaEmptyAfterCrash asks the embedded broker to empty a stream if it may have
// lost writes that were not synced. Without checkpoints, the timekeepers rebuild.
const metaEmptyAfterCrash = "unless.empty_after_crash"

// Derived is what can be rebuilt from the log, with fresh stream information.
type Derived struct {
	Timers, Due          jetstream.Stream
	Labels               jetstream.Stream
	checkpoints, control jetstream.KeyValue
}

// Provide makes whichever of the derived streams and buckets is missing.
func (s *Namespace) Provide(ctx context.Context) (d Derived, err error) {
	config := func(part, token string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: s.StreamName(part), Subjects: []string{s.Subject(token, ">")},
			Discard: jetstream.DiscardNew, Replicas: s.Replicas(), AllowDirect: s.Replicas() == 1 && !s.mayBeClustered(),
			// A stream that is made anew starts above every sequence of the old one. That
			// tells the two apart, and a purge meant for the old one takes nothing from it.
			FirstSeq: uint64(time.Now().UnixMicro()),
		}
	}
	due, labels := config("DUE", "due"), config("LABELS", "labels")
	due.AllowMsgTTL = true // Only the waits of tenants expire.
	due.AllowDirect = true // The dispatcher reads it in batches.
	labels.AllowAtomicPublish = true
	// All are asked at once, since a timekeeper that starts again waits for this on a broker that may be slow.
	var asking errgroup.Group
	for stream, config := range map[*jetstream.Stream]jetstream.StreamConfig{
		&d.Timers: config("TIMERS", "timers"), &d.Due: due, &d.Labels: labels,
	} {
		asking.Go(func() (err error) {
			*stream, err = s.provide(ctx, config)
			return err
		})
	}
	asking.Go(func() (err error) {
		d.checkpoints, err = s.Bucket(ctx, "CHECKPOINTS", map[string]string{metaEmptyAfterCrash: "true"})
		return err
	})
	asking.Go(func() (err error) {
		d.control, err = s.Bucket(ctx, "CONTROL", nil)
		return err
	})
	err = asking.Wait()
	return d, err
}

// Groups returns what subscriber groups need: their bucket, which it makes if it is missing, and the connection.
func (s *Namespace) Groups(ctx context.Context) (jetstream.KeyValue, *nats.Conn, error) {
	places, err := s.Bucket(ctx, "GROUPS", nil)
	return places, s.handles.Conn, err
}

// Bucket returns one of the namespace's key-value buckets, which it makes if it is missing.
func (s *Namespace) Bucket(ctx context.Context, part string, metadata map[string]string) (jetstream.KeyValue, error) {
	name := s.StreamName(part)
	bucket, err := retry.Get(ctx, func(ctx context.Context) (jetstream.KeyValue, error) {
		bucket, err := s.handles.JS.KeyValue(ctx, name)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			bucket, err = s.handles.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: s.Replicas(), Metadata: metadata})
		}
		if errors.Is(err, jetstream.ErrBucketExists) {
			return s.handles.JS.KeyValue(ctx, name)
		}
		return bucket, err
	})
	if err != nil {
		return nil, fmt.Errorf("bucket %s: %w", name, err)
	}
	return bucket, nil
}

// CheckpointKey is where a shard's checkpoint lies in its bucket.
func CheckpointKey(shard int) string { return "shard." + strconv.Itoa(shard) }

// RebuildTimers empties the checkpoints, so that whoever keeps each shard's timers reads the whole log again.
func (s *Namespace) RebuildTimers(ctx context.Context) error {
	if _, err := s.Provide(ctx); err != nil {
		return err
	}
	for shard := range s.handles.Logs {
		if err := retry.Do(ctx, func(ctx context.Context) error {
			_, err := s.handles.Checkpoints.Put(ctx, CheckpointKey(shard), nil)
			return err
		}); err != nil {
			return err
		}
	}
	s.Nudge(NudgeRepair, nil)
	return nil
}
