// Package backup copies a running namespace into one file, and makes a namespace from such a file.
package backup

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

const (
	// DefaultWait is how long a final backup waits for running handlers.
	DefaultWait = time.Minute
	longestWait = 24 * time.Hour

	// stepPatience bounds each step that does not grow with the namespace.
	stepPatience = 30 * time.Second
	// pauseLife is how long cleaning stays paused after the backup's process has died.
	pauseLife    = time.Minute
	pauseRenewal = pauseLife / 4
	// settle lets a request that is already on its way reach the broker. One that takes longer fails the backup.
	settle = 250 * time.Millisecond
)

// Options has the fields of scheduler.BackupOptions, which explains them.
type Options struct {
	Final    bool
	Wait     time.Duration
	Progress func(done, total uint64)
}

// Validate checks all that can be checked without the broker.
func (o Options) Validate() error {
	switch {
	case o.Wait < 0 || o.Wait > longestWait:
		return input.Refuse("wait", "must be between 0 and 24 hours, not %s", o.Wait)
	case o.Wait != 0 && !o.Final:
		return input.Refuse("wait", "is only for a final backup")
	}
	return nil
}

// taking is one backup that is under way.
type taking struct {
	Options
	id   string
	log  *eventlog.Store
	ns   *broker.Namespace
	file *backupfile.Writer
	// mayBeClosed says that a final backup has begun to stop the namespace.
	mayBeClosed bool
}

// Take writes a backup, and returns its manifest. After an error, what it has written is no whole backup.
func Take(ctx context.Context, log *eventlog.Store, to io.Writer, options Options) (backupfile.Manifest, error) {
	if err := options.Validate(); err != nil {
		return backupfile.Manifest{}, err
	}
	t := &taking{Options: options, id: nuid.Next(), log: log, ns: log.Namespace(), file: backupfile.NewWriter(to)}
	manifest, err := t.take(ctx)
	if err != nil {
		t.file.Fail(err)
		if t.mayBeClosed {
			t.ns.Logger.ErrorContext(ctx, "a final backup failed", "error", LeftClosed(err))
		}
		return backupfile.Manifest{}, err
	}
	t.ns.Logger.InfoContext(ctx, "took a backup", "id", t.id, "final", t.Final, "records", manifest.Records(),
		"bytes", t.file.Written())
	return manifest, nil
}

// LeftClosed adds to the error of a final backup how it may have left the namespace.
func LeftClosed(cause error) error {
	return fmt.Errorf("%w; the namespace has lost nothing, but may be closed: "+
		"take the final backup again, or open the namespace with `unless repair`", cause)
}

func (t *taking) take(ctx context.Context) (manifest backupfile.Manifest, err error) {
	if err := step(ctx, t.ns.CheckMaySnapshot); err != nil {
		return manifest, err
	}
	resume, err := t.pauseCleaning(ctx)
	if err != nil {
		return manifest, fmt.Errorf("pause cleaning: %w", err)
	}
	defer resume()
	unfinished := 0
	if t.Final {
		if unfinished, err = t.closeNamespace(ctx); err != nil {
			return manifest, err
		}
	}
	if manifest, err = t.describe(ctx); err != nil {
		return manifest, err
	}
	manifest.Unfinished = unfinished
	if err := t.file.Begin(manifest); err != nil {
		return manifest, err
	}
	if err := t.copyLogs(ctx, manifest); err != nil {
		return manifest, err
	}
	if t.Final {
		err := step(ctx, func(ctx context.Context) error { return t.ns.CheckStillClosed(ctx, manifest) })
		if err != nil {
			return manifest, err
		}
	}
	return manifest, t.file.End()
}

func step(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	return do(ctx)
}

// pauseCleaning keeps records from being removed until resume is called. The pause only lets the backup succeed.
// What makes it safe is that each log's records are counted.
func (t *taking) pauseCleaning(ctx context.Context) (resume func(), err error) {
	pauseFor := func(ctx context.Context, d time.Duration) error {
		now := t.log.Now()
		return step(ctx, func(ctx context.Context) error { return t.ns.PauseForBackup(ctx, t.id, now.Add(d), now) })
	}
	err = pauseFor(ctx, pauseLife)
	if retry.Full(err) {
		t.ns.Logger.WarnContext(ctx, "storage is too full to pause cleaning, so the backup fails if a record is removed")
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	paused, end := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for retry.Pause(paused, pauseRenewal) == nil {
			if err := pauseFor(paused, pauseLife); err != nil && paused.Err() == nil {
				t.ns.Logger.WarnContext(ctx, "a backup could not renew its pause of cleaning", "error", err)
			}
		}
	})
	return func() {
		end()
		renewing.Wait()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
		defer cancel()
		_ = pauseFor(brief, 0) // Otherwise it lapses.
		t.ns.Nudge(broker.NudgeSettings, nil)
	}, nil
}

func (t *taking) describe(ctx context.Context) (backupfile.Manifest, error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	if err := retry.Pause(ctx, settle); err != nil {
		return backupfile.Manifest{}, err
	}
	manifest, err := t.ns.Describe(ctx)
	if err != nil {
		return manifest, err
	}
	manifest.ID, manifest.Final = t.id, t.Final
	for shard := range manifest.Shards {
		if manifest.Shards[shard].Unreadable, err = t.log.Losses().CountMissing(ctx, shard); err != nil {
			return manifest, err
		}
	}
	return manifest, nil
}

func (t *taking) copyLogs(ctx context.Context, manifest backupfile.Manifest) error {
	var done uint64
	total, reported := manifest.Records(), t.file.Written()
	for shard, extent := range manifest.Shards {
		err := t.ns.ReadLog(ctx, shard, extent, func(message *backupfile.Message) error {
			if t.Progress != nil && t.file.Written() != reported {
				reported = t.file.Written()
				t.Progress(done, total)
			}
			done++
			return t.file.Add(shard, message)
		})
		if err != nil {
			return err
		}
	}
	if t.Progress != nil {
		t.Progress(total, total)
	}
	return nil
}
