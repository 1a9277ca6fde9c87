package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

const (
	unlessKind  = "bench"
	unlessBatch = 10_000
)

type unless struct {
	lab       *lab
	settings  settings
	js        jetstream.JetStream
	scheduler *scheduler.Scheduler
	kind      *scheduler.Kind[json.RawMessage]
	// dir is the embedded broker's folder.
	dir string
}

func openEmbedded(ctx context.Context, l *lab, s settings) (system, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir})
	if err != nil {
		return nil, err
	}
	l.onClear(func() { _ = broker.Close() })
	u, err := openUnless(ctx, l, broker.JetStream(), s)
	if err != nil {
		return nil, err
	}
	u.dir = dir
	return u, nil
}

func openCluster(ctx context.Context, l *lab, s settings) (system, error) {
	js, err := l.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	u, err := openUnless(ctx, l, js, s)
	if err != nil {
		return nil, err
	}
	log, err := u.log(ctx, 0)
	if err != nil {
		return nil, err
	}
	if replicas := log.CachedInfo().Config.Replicas; replicas != clusterNodes {
		return nil, fmt.Errorf("the log has %d replicas on a cluster of %d", replicas, clusterNodes)
	}
	return u, nil
}

// openClusterNoRemoval keeps the default retention, which no trial outlasts.
func openClusterNoRemoval(ctx context.Context, l *lab, s settings) (system, error) {
	s.retention = 0
	return openCluster(ctx, l, s)
}

func dialUnless(ctx context.Context, l *lab, addr string) (*unless, error) {
	js, err := connect(l, addr)
	if err != nil {
		return nil, err
	}
	return openUnless(ctx, l, js, settings{})
}

func openUnless(ctx context.Context, l *lab, js jetstream.JetStream, s settings) (u *unless, err error) {
	u = &unless{lab: l, settings: s, js: js}
	if u.scheduler, err = scheduler.New(ctx, js, scheduler.Config{Retention: s.retention}); err != nil {
		return nil, err
	}
	u.kind, err = scheduler.Define[json.RawMessage](u.scheduler, unlessKind)
	return u, err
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
	result, err := u.kind.Schedule(ctx, keyOf(n), orderPayload(n), scheduler.At(at))
	if err == nil && result.Outcome != action.Scheduled {
		err = fmt.Errorf("action %d is %s", n, result.Outcome)
	}
	return err
}

func (u *unless) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	items := make([]scheduler.Item[json.RawMessage], 0, unlessBatch)
	for n := first; n < end; n++ {
		items = append(items, u.item(n, at(n)))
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

func (u *unless) item(n int, at time.Time) scheduler.Item[json.RawMessage] {
	item := scheduler.Item[json.RawMessage]{Key: keyOf(n), Payload: orderPayload(n), When: scheduler.At(at)}
	if u.settings.series {
		item.When = scheduler.Every(time.Hour, scheduler.From(at))
	}
	if u.settings.tenants {
		item.Options = []scheduler.ScheduleOption{scheduler.Tenant("t" + strconv.Itoa(n))}
	}
	return item
}

func (u *unless) cancel(ctx context.Context, n int) (bool, error) {
	result, err := u.kind.Cancel(ctx, keyOf(n))
	return result.Outcome == action.Cancelled, err
}

func (u *unless) work(ctx context.Context, ran func(int)) error {
	u.lab.background(ctx, u.scheduler.Run)
	return u.kind.Handle(func(_ context.Context, job *scheduler.Job[json.RawMessage]) error {
		ran(numberOf(job.Key))
		return nil
	})
}

// log finds a shard's stream by the name that docs/format.md gives it.
func (u *unless) log(ctx context.Context, shard int) (jetstream.Stream, error) {
	return u.js.Stream(ctx, fmt.Sprintf("UNLESS_%s_LOG_%d", u.scheduler.Namespace(), shard))
}

// oldest asks the broker, since the scheduler hides what is past the retention whether or not it has been removed.
func (u *unless) oldest(ctx context.Context) (oldest time.Time, err error) {
	for shard := range u.scheduler.Store().Shards() {
		log, err := u.log(ctx, shard)
		if err != nil {
			return time.Time{}, err
		}
		records := fmt.Sprintf("unless.%s.log.%d.%s.*", u.scheduler.Namespace(), shard, unlessKind)
		switch first, err := log.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(records)); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return time.Time{}, err
		case oldest.IsZero() || first.Time.Before(oldest):
			oldest = first.Time
		}
	}
	return oldest, nil
}
