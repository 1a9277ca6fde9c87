package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
)

// asynqServers run side by side, as one has a single loop that dequeues.
const asynqServers = 8

// asynqWorkers is each server's number of workers. Together they have as many as Unless has by default.
const asynqWorkers = 4

type asynqSystem struct {
	lab       *lab
	server    *process
	redis     asynq.RedisClientOpt
	client    *asynq.Client
	inspector *asynq.Inspector
}

func openAsynq(ctx context.Context, l *lab, _ settings) (system, error) {
	return startAsynq(ctx, l)
}

func startAsynq(ctx context.Context, l *lab) (*asynqSystem, error) {
	server, err := l.startRedis(ctx)
	if err != nil {
		return nil, err
	}
	options := asynq.RedisClientOpt{Addr: server.addr, PoolSize: callers}
	a := &asynqSystem{lab: l, server: server, redis: options, client: asynq.NewClient(options), inspector: asynq.NewInspector(options)}
	l.onClear(func() { _, _ = a.client.Close(), a.inspector.Close() })
	return a, until(ctx, a.client.Ping)
}

func (a *asynqSystem) schedule(ctx context.Context, n int, at time.Time) error {
	_, err := a.client.EnqueueContext(ctx, asynq.NewTask("bench", orderPayload(n)), asynq.TaskID(keyOf(n)), asynq.ProcessAt(at))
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
		Concurrency: asynqWorkers, LogLevel: asynq.FatalLevel,
		TaskCheckInterval: 5 * time.Millisecond, DelayedTaskCheckInterval: 10 * time.Millisecond,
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

// compact has Redis rewrite its append-only file, which is then as small as it gets.
func (a *asynqSystem) compact(ctx context.Context) error {
	client := redis.NewClient(&redis.Options{Addr: a.server.addr})
	defer client.Close()
	// Redis refuses while a rewrite of its own is under way.
	if err := until(ctx, func() error { return client.BgRewriteAOF(ctx).Err() }); err != nil {
		return err
	}
	return until(ctx, func() error {
		info, err := client.Info(ctx, "persistence").Result()
		for _, done := range []string{"aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0", "aof_last_bgrewrite_status:ok"} {
			if err == nil && !strings.Contains(info, done) {
				err = errors.New("the append-only file has not been rewritten")
			}
		}
		return err
	})
}
