package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
)

// natsScheduler is JetStream's own message scheduler: a subject for each schedule, and a pull consumer.
type natsScheduler struct {
	lab      *lab
	settings settings
	js       jetstream.JetStream
	stream   jetstream.Stream
}

func openNATSScheduler(ctx context.Context, l *lab, s settings) (system, error) {
	js, err := startJetStream(ctx, l, s.sync)
	if err != nil {
		return nil, err
	}
	return newNATSScheduler(ctx, l, js, s, 1)
}

func openNATSCluster(ctx context.Context, l *lab, s settings) (system, error) {
	js, err := l.startCluster(ctx, s.sync)
	if err != nil {
		return nil, err
	}
	return newNATSScheduler(ctx, l, js, s, clusterNodes)
}

func newNATSScheduler(ctx context.Context, l *lab, js jetstream.JetStream, s settings, replicas int) (system, error) {
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name: "S", Subjects: []string{"later.*", "due.*", "cancels"}, AllowMsgSchedules: true, AllowDirect: true, Replicas: replicas,
	})
	return &natsScheduler{lab: l, settings: s, js: js, stream: stream}, err
}

func (s *natsScheduler) message(n int, at time.Time) *nats.Msg {
	return &nats.Msg{Subject: "later." + keyOf(n), Data: s.settings.payload(n), Header: nats.Header{
		"Nats-Schedule":        {"@at " + at.UTC().Format(time.RFC3339Nano)},
		"Nats-Schedule-Target": {"due.all"},
	}}
}

func (s *natsScheduler) schedule(ctx context.Context, n int, at time.Time) error {
	_, err := s.js.PublishMsg(ctx, s.message(n, at))
	return err
}

func (s *natsScheduler) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	return inParallel(ctx, 1000, end-first, func(ctx context.Context, i int) error { return s.schedule(ctx, first+i, at(first+i)) })
}

// cancel is the scheduler's atomic stop, which the broker refuses once the schedule is gone.
func (s *natsScheduler) cancel(ctx context.Context, n int) (bool, error) {
	subject := "later." + keyOf(n)
	last, err := s.stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_, err = s.js.PublishMsg(ctx, &nats.Msg{Subject: "cancels", Header: nats.Header{
		"Nats-Schedule-Next": {"purge"}, "Nats-Scheduler": {subject},
	}}, jetstream.WithExpectLastSequenceForSubject(last.Sequence, subject))
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return false, nil
	}
	return err == nil, err
}

func (s *natsScheduler) work(ctx context.Context, ran func(int)) error {
	consumer, err := s.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers", FilterSubject: "due.all", MaxAckPending: -1})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		ran(numberOf(strings.TrimPrefix(msg.Headers().Get("Nats-Scheduler"), "later.")))
		_ = msg.Ack()
	}, jetstream.PullMaxMessages(5000))
	if err == nil {
		s.lab.onClear(consuming.Stop)
	}
	return err
}

// bareShards and bareRecord match what Unless writes for a schedule.
const (
	bareShards = 4
	bareRecord = 600
)

// bare only appends, with a compare-and-set, to the embedded broker. It is the ceiling for one write at a time.
type bare struct {
	system // Only schedule is ever called.
	js     jetstream.JetStream
	record []byte
}

func openBare(ctx context.Context, l *lab, s settings) (system, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir, Sync: embedded.Sync(s.sync)})
	if err != nil {
		return nil, err
	}
	l.onClear(func() { _ = broker.Close() })
	for shard := range bareShards {
		name := strconv.Itoa(shard)
		if _, err := broker.JetStream().CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".*"}}); err != nil {
			return nil, err
		}
	}
	return &bare{js: broker.JetStream(), record: make([]byte, bareRecord)}, nil
}

func (b *bare) schedule(ctx context.Context, n int, _ time.Time) error {
	_, err := b.js.Publish(ctx, strconv.Itoa(n%bareShards)+"."+keyOf(n), b.record, jetstream.WithExpectLastSequencePerSubject(0))
	return err
}
