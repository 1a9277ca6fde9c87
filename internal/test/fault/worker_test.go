//go:build fault && linux

package fault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	// workerEnv makes the test binary a worker. It holds a workerConfig.
	workerEnv         = "UNLESS_FAULT_WORKER"
	workerConcurrency = 128
)

type workerConfig struct {
	Name, Dir string
	// URLs are those of a cluster's brokers. SyncDelay, unless it is zero, overrides what the worker knows of their disks.
	URLs      string
	SyncDelay time.Duration
	// DataDir and Listen are for a worker that embeds its broker.
	DataDir, Listen string
	// PullFrom has the servers of a worker that pulls.
	PullFrom []string
}

// task is an action's payload.
type task struct {
	// ID names the command that gave the payload, to show that payloads are not mixed up.
	ID         string
	Takes      time.Duration
	FailsFirst bool
	// GivesUp parks the action once. Saved progress tells the handler that it has.
	GivesUp bool
	// Size is the length of Padding, which is made only when the task is sent.
	Size    int
	Padding string `json:",omitempty"`
}

func (t task) padded() task {
	t.Padding = strings.Repeat(t.ID+" ", t.Size/(len(t.ID)+1)+1)[:t.Size]
	return t
}

type fleet []*worker

type worker struct {
	*process
	uplink uplink
}

func startFleet(t *testing.T, dir string, c *cluster, count int, syncDelay time.Duration) (f fleet) {
	for i := range count {
		u := c.newUplink(t, fmt.Sprint("worker-", i))
		config := workerConfig{Name: u.owner, Dir: dir, URLs: u.urls(), SyncDelay: syncDelay}
		f = append(f, &worker{uplink: u, process: startWorker(t, config)})
	}
	return f
}

func startPullers(t *testing.T, dir string, c *cluster, count int) (f fleet) {
	for i := range count {
		u := uplink{owner: fmt.Sprint("puller-", i)}
		for _, n := range c.nodes {
			u.proxies = append(u.proxies, n.newProxy(t, httpListen))
		}
		config := workerConfig{Name: u.owner, Dir: dir, PullFrom: strings.Split(u.urls(), ",")}
		f = append(f, &worker{uplink: u, process: startWorker(t, config)})
	}
	return f
}

func startWorker(t *testing.T, config workerConfig) *process {
	self, encoded := testkit.Must(os.Executable())(t), testkit.Must(json.Marshal(config))(t)
	return startProcess(t, config.Dir, config.Name, func() *exec.Cmd {
		cmd := exec.Command(self)
		cmd.Env = append(os.Environ(), workerEnv+"="+string(encoded))
		return cmd
	})
}

func (f fleet) uplinks() (uplinks []uplink) {
	for _, w := range f {
		uplinks = append(uplinks, w.uplink)
	}
	return uplinks
}

func (f fleet) stop() {
	var stopping sync.WaitGroup
	for _, w := range f {
		stopping.Go(w.stop)
	}
	stopping.Wait()
}

func open(ctx context.Context, name, urls string, log *os.File) (*scheduler.Scheduler, *nats.Conn, error) {
	js, err := connect(name, urls)
	if err != nil {
		return nil, nil, err
	}
	s, err := newScheduler(ctx, engine.Options{}, js, log)
	if err != nil {
		js.Conn().Close()
		return nil, nil, err
	}
	return s, js.Conn(), nil
}

// newScheduler waits for as long as faults may keep a process from the cluster.
func newScheduler(ctx context.Context, options engine.Options, js jetstream.JetStream, log *os.File) (*scheduler.Scheduler, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*testkit.Patience)
	defer cancel()
	return testkit.Open(ctx, options, js, scheduler.Config{
		Namespace: namespace, Shards: shards, Lease: lease, Retention: retention,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
}

// workerMain is a service as a user would write it, whose handler keeps a journal.
func workerMain(encodedConfig string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var config workerConfig
	if err := json.Unmarshal([]byte(encodedConfig), &config); err != nil {
		return err
	}
	notes, err := openJournal(config.Dir, config.Name)
	if err != nil {
		return err
	}
	if config.PullFrom != nil {
		pull(ctx, config.PullFrom, notes)
		return nil
	}
	if config.DataDir != "" {
		broker, err := embedded.Start(ctx, embedded.Config{Dir: config.DataDir, Listen: config.Listen})
		if err != nil {
			return err
		}
		return errors.Join(serve(ctx, engine.Options{}, broker.JetStream(), notes), broker.Close())
	}
	js, err := connect(config.Name, config.URLs)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	return serve(ctx, engine.Options{SyncDelay: config.SyncDelay}, js, notes)
}

func serve(ctx context.Context, tuning engine.Options, js jetstream.JetStream, notes *journal) error {
	s, err := newScheduler(ctx, tuning, js, os.Stderr)
	if err != nil {
		return err
	}
	plain, plainErr := scheduler.Define[task](s, plainKind)
	undoable, undoErr := scheduler.Define[task](s, undoKind)
	digests, digestErr := scheduler.Define[task](s, digestKind)
	if err := errors.Join(plainErr, undoErr, digestErr); err != nil {
		return err
	}
	options := []scheduler.HandleOption{
		scheduler.Concurrency(workerConcurrency),
		scheduler.MaxAttempts(scheduler.UnlimitedAttempts), scheduler.Backoff(100*time.Millisecond, time.Second),
	}
	do, undo := notes.handler(false), notes.handler(true)
	if err := errors.Join(plain.Handle(do, options...), undoable.HandleWithUndo(do, undo, options...)); err != nil {
		return err
	}
	if err := digests.HandleDigest(notes.handleDigest, options...); err != nil {
		return err
	}
	return s.Run(ctx)
}

func (j *journal) handler(undo bool) scheduler.Handler[task] {
	return func(ctx context.Context, job *scheduler.Job[task]) error {
		r := run{
			ID: job.ID, BusinessKey: job.BusinessKey(), Key: job.Key, Due: job.DueAt, SeriesID: job.SeriesID,
			Attempt: job.Attempt, Undo: undo, Resumed: len(job.Progress()) > 0,
		}
		return j.record(ctx, r, job.Payload, job.SaveProgress)
	}
}

type progressSaver func(context.Context, []byte) error

// record does what a payload asks, and notes the run's beginning and its end.
func (j *journal) record(ctx context.Context, r run, payload task, save progressSaver) (err error) {
	r.Worker, r.Number, r.PayloadID, r.Began = j.worker, j.runs.Add(1), payload.ID, time.Now()
	if payload != payload.padded() {
		r.PayloadID += ", damaged"
	}
	j.note(r)
	r.Ending, err = perform(ctx, r, payload, save)
	r.Ended = time.Now()
	j.note(r)
	return err
}

func perform(ctx context.Context, r run, payload task, save progressSaver) (ending, error) {
	switch err := retry.Pause(ctx, payload.Takes); {
	case err != nil:
		return interrupted, err
	case payload.FailsFirst && r.Attempt == 1:
		return failed, errors.New("the first attempt fails, as the payload asks")
	case payload.GivesUp && !r.Undo && !r.Resumed:
		if err := save(ctx, []byte("gave up")); err != nil {
			return interrupted, err
		}
		return gaveUp, scheduler.Permanent(errors.New("the handler gives up, as the payload asks"))
	default:
		return succeeded, nil
	}
}
