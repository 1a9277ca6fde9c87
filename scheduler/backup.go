package scheduler

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backup"
	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/input"
)

// ErrNamespaceClosed refuses a command after a final backup. Nothing was recorded, so give the command again in the
// namespace's new place, or here after a [Scheduler.Repair].
var ErrNamespaceClosed = broker.ErrClosed

// BackupOptions changes a backup. Its zero value is ready for use.
type BackupOptions struct {
	// Final is for moving. No more actions start, the running handlers finish, and then the namespace is closed: it
	// refuses every command with [ErrNamespaceClosed], in every process, until [Scheduler.Repair]. That also holds
	// if the backup then fails. A namespace that is restored from a final backup runs at once.
	Final bool
	// Wait is how long a final backup waits for running handlers: a minute by default, at most 24 hours.
	Wait time.Duration
	// Progress, if it is set, is told from time to time how many of the log's records have been copied.
	Progress func(done, total uint64)
}

// BackupInfo describes a backup.
type BackupInfo struct {
	// ID tells this backup from all others.
	ID string
	// TakenAt is the time from which commands may be lacking. The backup has all that were acknowledged before.
	TakenAt time.Time
	// Final says that the namespace was closed first.
	Final bool
	// Records counts those of the log.
	Records uint64
	// Unfinished counts the handlers that outlasted a final backup's wait. Their actions run again after a restore.
	Unfinished int
}

// Backup writes a backup of the running namespace to a file that only its owner can read. The file gets its name only once
// it is whole and on disk, and may replace an earlier backup. Cleaning is paused meanwhile. There is no default deadline.
func (s *Scheduler) Backup(ctx context.Context, file string, options BackupOptions) (BackupInfo, error) {
	var manifest backupfile.Manifest
	begun := false
	err := backupfile.Save(file, func(to io.Writer) (err error) {
		begun = true
		manifest, err = backup.Take(ctx, s.engine().Log, to, backup.Options(options))
		return err
	})
	return backupResult(manifest, err, begun && options.Final)
}

// BackupTo is [Scheduler.Backup] for any writer. After an error, [Restore] refuses what was written.
func (s *Scheduler) BackupTo(ctx context.Context, to io.Writer, options BackupOptions) (BackupInfo, error) {
	if to == nil {
		return BackupInfo{}, input.Refuse("writer", "is nil")
	}
	manifest, err := backup.Take(ctx, s.engine().Log, to, backup.Options(options))
	return backupResult(manifest, err, options.Final)
}

func backupResult(manifest backupfile.Manifest, err error, mayBeClosed bool) (BackupInfo, error) {
	if err == nil {
		return infoOf(manifest), nil
	}
	if _, refused := errors.AsType[*action.InputError](err); mayBeClosed && !refused {
		err = backup.LeftClosed(err)
	}
	return BackupInfo{}, describe("back up", err)
}

// Restore fills a new namespace from a backup. Call it before [New], with the same config. There is no default deadline.
//
// Every process may call it at every start. One of them restores while the others wait, and it does nothing once that
// backup is restored. The file may then be removed, after which the result is zero. If a restore is interrupted, the next
// call finishes it, and New fails until then.
//
// It changes nothing if the file is damaged, newer than this program or of another namespace, or if the namespace has
// other data or a running process. The namespace gets as many replicas as a new one would.
//
// Nothing starts until [Scheduler.Repair]. First repeat the cancels and erases that were given since [BackupInfo.TakenAt].
// A final backup runs at once, but only on its first restore and within a day. A note beside the file marks that restore.
func Restore(ctx context.Context, js jetstream.JetStream, file string, config Config) (BackupInfo, error) {
	if js == nil {
		return BackupInfo{}, input.Refuse("JetStream", "is nil")
	}
	namespace := cmp.Or(config.Namespace, "default")
	logger := cmp.Or(config.Logger, slog.Default()).With("namespace", namespace)
	asked := broker.Settings{Shards: config.Shards, Replicas: config.Replicas}
	into, err := broker.NewDestination(ctx, js, namespace, asked, logger)
	if err != nil {
		return BackupInfo{}, describe("restore "+file, err)
	}
	manifest, err := backup.Restore(ctx, into, file, logger)
	if err != nil {
		return BackupInfo{}, describe("restore "+file, err)
	}
	return infoOf(manifest), nil
}

func infoOf(m backupfile.Manifest) BackupInfo {
	return BackupInfo{ID: m.ID, TakenAt: m.TakenAt, Final: m.Final, Records: m.Records(), Unfinished: m.Unfinished}
}
