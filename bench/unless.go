package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

const (
	unlessConcurrency = 2000
	unlessBatch       = 10_000
)

type unless struct {
	lab       *lab
	js        jetstream.JetStream
	scheduler *scheduler.Scheduler
	kind      *scheduler.Kind[json.RawMessage]
}

func openEmbedded(ctx context.Context, l *lab, sync syncMode) (system, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir, Sync: embedded.Sync(sync)})
	if err != nil {
		return nil, err
	}
	l.onClear(func() { _ = broker.Close() })
	return openUnless(ctx, l, broker.JetStream())
}

func openSeparate(ctx context.Context, l *lab, sync syncMode) (system, error) {
	js, err := startJetStream(ctx, l, sync)
	if err != nil {
		return nil, err
	}
	return openUnless(ctx, l, js)
}

func dialUnless(ctx context.Context, l *lab, addr string) (*unless, error) {
	js, err := connect(l, addr)
	if err != nil {
		return nil, err
	}
	return openUnless(ctx, l, js)
}

func openUnless(ctx context.Context, l *lab, js jetstream.JetStream) (u *unless, err error) {
	u = &unless{lab: l, js: js}
	if u.scheduler, err = scheduler.New(ctx, js, scheduler.Config{}); err != nil {
		return nil, err
	}
	u.kind, err = scheduler.Define[json.RawMessage](u.scheduler, "bench")
	return u, err
}

func startJetStream(ctx context.Context, l *lab, sync syncMode) (jetstream.JetStream, error) {
	server, err := l.startNATS(ctx, sync)
	if err != nil {
		return nil, err
	}
	return connect(l, server.addr)
}

func connect(l *lab, addr string) (jetstream.JetStream, error) {
	conn, err := nats.Connect(addr)
	if err != nil {
		return nil, err
	}
	l.onClear(conn.Close)
	return jetstream.New(conn)
}

func (u *unless) schedule(ctx context.Context, n int, at time.Time) error {
	result, err := u.kind.Schedule(ctx, keyOf(n), payload, scheduler.At(at))
	if err == nil && result.Outcome != action.Scheduled {
		err = fmt.Errorf("action %d is %s", n, result.Outcome)
	}
	return err
}

func (u *unless) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	items := make([]scheduler.Item[json.RawMessage], 0, unlessBatch)
	for n := first; n < end; n++ {
		items = append(items, scheduler.Item[json.RawMessage]{Key: keyOf(n), Payload: payload, When: scheduler.At(at(n))})
		if len(items) < unlessBatch && n < end-1 {
			continue
		}
		results, err := u.kind.ScheduleMany(ctx, items)
		if err != nil {
			return err
		}
		for i := range results {
			if results[i].Outcome != action.Scheduled {
				return fmt.Errorf("action %s is %s", items[i].Key, results[i].Outcome)
			}
		}
		items = items[:0]
	}
	return nil
}

func (u *unless) cancel(ctx context.Context, n int) (bool, error) {
	result, err := u.kind.Cancel(ctx, keyOf(n))
	return result.Outcome == action.Cancelled, err
}

func (u *unless) work(ctx context.Context, ran func(int)) error {
	running, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := u.scheduler.Run(running); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}()
	u.lab.onClear(func() {
		stop()
		<-stopped
	})
	return u.kind.Handle(func(_ context.Context, job *scheduler.Job[json.RawMessage]) error {
		ran(numberOf(job.Key))
		return nil
	}, scheduler.Concurrency(unlessConcurrency))
}
