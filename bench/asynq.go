package main

import (
	"context"
	"sync"
	"time"

	"github.com/hibiken/asynq"
)

// asynqServers run side by side, as one has a single loop that dequeues.
const asynqServers = 8

type asynqSystem struct {
	lab       *lab
	server    *process
	sync      syncMode
	redis     asynq.RedisClientOpt
	client    *asynq.Client
	inspector *asynq.Inspector
}

func openAsynq(ctx context.Context, l *lab, sync syncMode) (system, error) {
	return startAsynq(ctx, l, sync)
}

func startAsynq(ctx context.Context, l *lab, sync syncMode) (*asynqSystem, error) {
	server, err := l.startRedis(ctx, sync)
	if err != nil {
		return nil, err
	}
	redis := asynq.RedisClientOpt{Addr: server.addr, PoolSize: callers}
	a := &asynqSystem{lab: l, server: server, sync: sync, redis: redis, client: asynq.NewClient(redis), inspector: asynq.NewInspector(redis)}
	l.onClear(func() { _, _ = a.client.Close(), a.inspector.Close() })
	return a, until(ctx, a.client.Ping)
}

func (a *asynqSystem) schedule(ctx context.Context, n int, at time.Time) error {
	_, err := a.client.EnqueueContext(ctx, asynq.NewTask("bench", payload), asynq.TaskID(keyOf(n)), asynq.ProcessAt(at))
	return err
}

func (a *asynqSystem) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	return inParallel(ctx, callers, end-first, func(ctx context.Context, i int) error { return a.schedule(ctx, first+i, at(first+i)) })
}

// cancel takes any error for a refusal, since that is how asynq says that a task is running or gone.
func (a *asynqSystem) cancel(_ context.Context, n int) (bool, error) {
	return a.inspector.DeleteTask("default", keyOf(n)) == nil, nil
}

func (a *asynqSystem) work(_ context.Context, ran func(int)) error {
	config := asynq.Config{
		Concurrency: 16, TaskCheckInterval: 5 * time.Millisecond, DelayedTaskCheckInterval: 10 * time.Millisecond, LogLevel: asynq.FatalLevel,
	}
	if a.sync == syncAlways {
		config.Concurrency = 32
	}
	var servers []*asynq.Server
	a.lab.onClear(func() {
		var stopping sync.WaitGroup
		for _, server := range servers {
			stopping.Go(server.Shutdown)
		}
		stopping.Wait()
	})
	for range asynqServers {
		server := asynq.NewServer(a.redis, config)
		servers = append(servers, server)
		if err := server.Start(asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) error {
			key, _ := asynq.GetTaskID(ctx)
			ran(numberOf(key))
			return nil
		})); err != nil {
			return err
		}
	}
	return nil
}
