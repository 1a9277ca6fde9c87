//go:build fault && linux

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	workerCount = 3
	// workerEnv makes the test binary a worker. It holds a workerConfig.
	workerEnv         = "UNLESS_FAULT_WORKER"
	workerConcurrency = 128
)

type workerConfig struct{ Name, URLs, Dir string }

// task is an action's payload.
type task struct {
	// ID repeats the action's id, to show that payloads are not mixed up.
	ID         string
	Takes      time.Duration
	FailsFirst bool
	Padding    string `json:",omitempty"`
}

type fleet []*worker

type worker struct {
	*process
	uplink uplink
}

func startFleet(t *testing.T, dir string, c *cluster) (f fleet) {
	self := testkit.Must(os.Executable())(t)
	for i := range workerCount {
		name := fmt.Sprint("worker-", i)
		w := &worker{uplink: c.newUplink(t, name)}
		config := testkit.Must(json.Marshal(workerConfig{Name: name, URLs: w.uplink.urls(), Dir: dir}))(t)
		w.process = startProcess(t, dir, name, func() *exec.Cmd {
			cmd := exec.Command(self)
			cmd.Env = append(os.Environ(), workerEnv+"="+string(config))
			return cmd
		})
		f = append(f, w)
	}
	return f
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

// open waits for as long as faults may keep a process from the cluster.
func open(ctx context.Context, name, urls string, log *os.File) (*scheduler.Scheduler, *nats.Conn, error) {
	js, err := connect(name, urls)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*testkit.Patience)
	defer cancel()
	s, err := scheduler.New(ctx, js, scheduler.Config{
		Namespace: namespace, Shards: shards, Lease: lease,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		js.Conn().Close()
		return nil, nil, err
	}
	return s, js.Conn(), nil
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
	s, conn, err := open(ctx, config.Name, config.URLs, os.Stderr)
	if err != nil {
		return err
	}
	defer conn.Close()
	kind, err := scheduler.Define[task](s, kindName)
	if err != nil {
		return err
	}
	if err := kind.Handle(notes.handle, scheduler.Concurrency(workerConcurrency),
		scheduler.MaxAttempts(scheduler.UnlimitedAttempts), scheduler.Backoff(100*time.Millisecond, time.Second)); err != nil {
		return err
	}
	return s.Run(ctx)
}

func (j *journal) handle(ctx context.Context, job *scheduler.Job[task]) (err error) {
	r := run{
		Worker: j.worker, Number: j.runs.Add(1), ID: job.ID, PayloadID: job.Payload.ID,
		BusinessKey: job.BusinessKey(), Attempt: job.Attempt, Began: time.Now(),
	}
	j.note(r)
	switch err = retry.Pause(ctx, job.Payload.Takes); {
	case err != nil:
		r.Ending = interrupted
	case job.Payload.FailsFirst && job.Attempt == 1:
		r.Ending, err = failed, errors.New("the first attempt fails, as the payload asks")
	default:
		r.Ending = succeeded
	}
	r.Ended = time.Now()
	j.note(r)
	return err
}
