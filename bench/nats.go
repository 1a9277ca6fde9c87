package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsScheduler is JetStream's own message scheduler: a subject for each schedule, and a pull consumer.
type natsScheduler struct {
	lab    *lab
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openNATSScheduler(ctx context.Context, l *lab, _ settings) (system, error) {
	server, err := l.startNATS(ctx, syncAlways)
	if err != nil {
		return nil, err
	}
	js, err := connect(l, server.addr)
	if err != nil {
		return nil, err
	}
	return newNATSScheduler(ctx, l, js, 1)
}

func openNATSCluster(ctx context.Context, l *lab, _ settings) (system, error) {
	js, err := l.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	return newNATSScheduler(ctx, l, js, clusterNodes)
}

func newNATSScheduler(ctx context.Context, l *lab, js jetstream.JetStream, replicas int) (system, error) {
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name: "S", Subjects: []string{"later.*", "due.*", "cancels"}, AllowMsgSchedules: true, AllowDirect: true, Replicas: replicas,
	})
	return &natsScheduler{lab: l, js: js, stream: stream}, err
}

func (s *natsScheduler) message(n int, at time.Time) *nats.Msg {
	return &nats.Msg{Subject: "later." + keyOf(n), Data: orderPayload(n), Header: nats.Header{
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
