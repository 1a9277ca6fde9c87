package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

const (
	riverBatch   = 1000
	riverLoaders = 4
	riverWorkers = 2000
	// riverCleanerBatch is the most that River's own cleaner deletes at once.
	riverCleanerBatch = 10_000
)

type riverArgs struct {
	Key     string          `json:"key" river:"unique"`
	Payload json.RawMessage `json:"payload"`
}

func (riverArgs) Kind() string { return "bench" }

type riverSystem struct {
	lab      *lab
	settings settings
	pool     *pgxpool.Pool
	client   *river.Client[pgx.Tx]
	// ids has each action's job id, which River needs for a cancel.
	ids sync.Map
}

func openRiver(ctx context.Context, l *lab, s settings) (system, error) {
	server, err := l.startPostgres(ctx)
	if err != nil {
		return nil, err
	}
	r := &riverSystem{lab: l, settings: s}
	if r.pool, err = pgxpool.New(ctx, "postgres://bench@"+server.addr+"/postgres?sslmode=disable&pool_max_conns=8"); err != nil {
		return nil, err
	}
	l.onClear(r.pool.Close)
	if err := until(ctx, func() error { return r.pool.Ping(ctx) }); err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(r.pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	r.client, err = river.NewClient(riverpgxv5.New(r.pool), &river.Config{})
	return r, err
}

func (r *riverSystem) schedule(ctx context.Context, n int, at time.Time) error {
	result, err := r.client.Insert(ctx, riverArgs{keyOf(n), orderPayload(n)}, &river.InsertOpts{ScheduledAt: at, UniqueOpts: river.UniqueOpts{ByArgs: r.settings.uniqueKeys}})
	if err == nil {
		r.ids.Store(n, result.Job.ID)
	}
	return err
}

// load leaves out the uniqueness of keys, which would cost River both speed and punctuality.
func (r *riverSystem) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	return inParallel(ctx, riverLoaders, (end-first+riverBatch-1)/riverBatch, func(ctx context.Context, batch int) error {
		var jobs []river.InsertManyParams
		from := first + batch*riverBatch
		for n := from; n < min(from+riverBatch, end); n++ {
			jobs = append(jobs, river.InsertManyParams{Args: riverArgs{keyOf(n), orderPayload(n)}, InsertOpts: &river.InsertOpts{ScheduledAt: at(n)}})
		}
		results, err := r.client.InsertMany(ctx, jobs)
		for i, result := range results {
			r.ids.Store(from+i, result.Job.ID)
		}
		return err
	})
}

func (r *riverSystem) analyze(ctx context.Context) error {
	_, err := r.pool.Exec(ctx, "VACUUM ANALYZE")
	return err
}

func (r *riverSystem) cancel(ctx context.Context, n int) (bool, error) {
	stored, _ := r.ids.Load(n)
	id, _ := stored.(int64)
	job, err := r.client.JobCancel(ctx, id)
	return err == nil && job.State == rivertype.JobStateCancelled, err
}

func (r *riverSystem) work(ctx context.Context, ran func(int)) error {
	if err := r.analyze(ctx); err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		ran(numberOf(job.Args.Key))
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(r.pool), &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
		FetchCooldown: time.Millisecond, FetchPollInterval: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		CancelledJobRetentionPeriod: r.settings.retention, CompletedJobRetentionPeriod: r.settings.retention,
	})
	if err != nil {
		return err
	}
	r.lab.onClear(func() { _ = client.StopAndCancel(ctx) })
	if r.settings.retention != 0 {
		r.lab.background(ctx, r.clean)
		r.lab.background(ctx, r.keepAnalyzed)
	}
	return client.Start(ctx)
}

// clean deletes each second what River's cleaner would, as that runs every 30 seconds and has no setting for it.
func (r *riverSystem) clean(ctx context.Context) error {
	for sleepUntil(ctx, time.Now().Add(time.Second)) == nil {
		_, err := r.client.JobDeleteMany(ctx, river.NewJobDeleteManyParams().First(riverCleanerBatch).
			States(rivertype.JobStateCancelled, rivertype.JobStateCompleted).
			Where("finalized_at < @horizon", river.NamedArgs{"horizon": time.Now().Add(-r.settings.retention)}))
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// keepAnalyzed spares River the plans made for an empty table, which autovacuum would keep for most of a trial.
func (r *riverSystem) keepAnalyzed(ctx context.Context) error {
	for wait := time.Second / 2; sleepUntil(ctx, time.Now().Add(wait)) == nil; wait = min(2*wait, 5*time.Second) {
		if _, err := r.pool.Exec(ctx, "VACUUM ANALYZE river_job"); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (r *riverSystem) oldest(ctx context.Context) (time.Time, error) {
	found, err := r.client.JobList(ctx, river.NewJobListParams().OrderBy(river.JobListOrderByID, river.SortOrderAsc).First(1))
	if err != nil || len(found.Jobs) == 0 {
		return time.Time{}, err
	}
	return found.Jobs[0].CreatedAt, nil
}
