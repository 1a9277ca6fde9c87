package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/loss"
)

const (
	claimPoll = 250 * time.Millisecond
	// fillTries allows for elections, and for a broker that has yet to give up on an interrupted restore.
	fillTries = 5
	fillRest  = 2 * time.Second
	logEvery  = 5 * time.Second
)

// restoring is one call of [Restore].
type restoring struct {
	file     *os.File
	manifest backupfile.Manifest
	logger   *slog.Logger
	loggedAt time.Time
}

// Restore fills a namespace from a file, unless that backup is restored there already. If the file is gone and some
// backup is restored, it does nothing either, and the manifest is zero. Any number of processes may call it at once.
func Restore(ctx context.Context, into *broker.Destination, path string, logger *slog.Logger) (backupfile.Manifest, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if id, _ := into.Restored(ctx); id != "" {
			logger.InfoContext(ctx, "the backup's file is gone, and a backup is restored already", "file", path, "id", id)
			return backupfile.Manifest{}, nil
		}
	}
	if err != nil {
		return backupfile.Manifest{}, err
	}
	defer file.Close()
	r := &restoring{file: file, logger: logger.With("file", path), loggedAt: time.Now()}
	reader, err := r.fromStart()
	if err != nil {
		return backupfile.Manifest{}, err
	}
	r.manifest = reader.Manifest
	if err := into.Check(r.manifest); err != nil {
		return backupfile.Manifest{}, err
	}
	if err := r.restoreOnce(ctx, into); err != nil {
		return backupfile.Manifest{}, err
	}
	r.noteUse(ctx)
	return r.manifest, nil
}

func (r *restoring) fromStart() (*backupfile.Reader, error) {
	return backupfile.NewReader(io.NewSectionReader(r.file, 0, math.MaxInt64), nil)
}

func (r *restoring) restoreOnce(ctx context.Context, into *broker.Destination) error {
	for waited := false; ; waited = true {
		id, err := into.Restored(ctx)
		if err != nil {
			return err
		}
		if id == r.manifest.ID {
			r.logger.InfoContext(ctx, "the backup is restored already", "id", id)
			return nil
		}
		done, err := into.TryRestore(ctx, r.manifest, r.checkAndFill)
		if done || err != nil {
			return err
		}
		if !waited {
			r.logger.InfoContext(ctx, "waiting for another process to restore a backup, or for its claim to lapse")
		}
		if err := retry.Pause(ctx, claimPoll); err != nil {
			return err
		}
	}
}

func (r *restoring) checkAndFill(ctx context.Context, target *broker.Restore) error {
	if err := target.CheckUnused(ctx); err != nil {
		return err
	}
	if err := r.checkFile(ctx); err != nil {
		return err
	}
	lacksFrom := r.manifest.TakenAt
	if r.manifest.Final && r.isSpent() {
		r.logger.WarnContext(ctx, "this final backup was restored before, or is over a day old, so the namespace will be held")
	} else if r.manifest.Final {
		lacksFrom = time.Time{}
	}
	control, err := loss.ControlAfterRestore(r.manifest.Control, len(r.manifest.Shards), lacksFrom)
	if err != nil {
		return err
	}
	r.logger.InfoContext(ctx, "restoring a backup", "id", r.manifest.ID, "taken_at", r.manifest.TakenAt,
		"final", r.manifest.Final, "records", r.manifest.Records())
	for try := 1; ; try++ {
		err := r.fill(ctx, target, control)
		if err == nil {
			r.logger.InfoContext(ctx, "restored the backup", "id", r.manifest.ID)
			return nil
		}
		if retry.Full(err) {
			return fmt.Errorf("the broker's storage limit is too low for it: %w", err)
		}
		if try == fillTries || ctx.Err() != nil || errors.Is(err, broker.ErrHasData) || errors.Is(err, broker.ErrClaimLost) {
			return err
		}
		r.logger.WarnContext(ctx, "the restore failed, and is tried again", "error", err)
		if err := retry.Pause(ctx, fillRest); err != nil {
			return err
		}
	}
}

func (r *restoring) checkFile(ctx context.Context) error {
	reader, err := r.fromStart()
	if err != nil {
		return err
	}
	var done uint64
	return reader.Check(func(records uint64) error {
		done += records
		r.logProgress(ctx, "checking the backup", done)
		return ctx.Err()
	})
}

func (r *restoring) logProgress(ctx context.Context, doing string, done uint64) {
	if time.Since(r.loggedAt) >= logEvery {
		r.loggedAt = time.Now()
		r.logger.InfoContext(ctx, doing, "records", done, "of", r.manifest.Records())
	}
}

func (r *restoring) fill(ctx context.Context, target *broker.Restore, control map[string][]byte) error {
	whole, err := target.Clear(ctx)
	if err != nil {
		return err
	}
	reader, err := r.fromStart()
	if err != nil {
		return err
	}
	if reader.Manifest.ID != r.manifest.ID {
		return errors.New("the file was changed during the restore")
	}
	source := &batches{reader: reader}
	for shard := range r.manifest.Shards {
		if whole[shard] {
			err = source.each(shard, func([]byte) error { return ctx.Err() })
		} else {
			err = r.upload(ctx, target, source, shard)
		}
		if err != nil {
			return fmt.Errorf("shard %d: %w", shard, err)
		}
	}
	return target.Complete(ctx, control)
}

func (r *restoring) upload(ctx context.Context, target *broker.Restore, source *batches, shard int) error {
	upload, err := target.Upload(ctx, shard)
	if err != nil {
		return err
	}
	err = source.each(shard, func(messages []byte) error {
		r.logProgress(ctx, "restoring the backup", source.done)
		return upload.Send(ctx, messages)
	})
	if err != nil {
		return err
	}
	return upload.Finish(ctx)
}

// batches hands out a file's batches shard by shard.
type batches struct {
	reader *backupfile.Reader
	// ahead is a batch that was read, and turned out to be of a later shard.
	ahead *backupfile.Batch
	ended bool
	done  uint64
}

func (b *batches) each(shard int, take func(messages []byte) error) error {
	for !b.ended {
		if b.ahead == nil {
			next, err := b.reader.Next()
			if errors.Is(err, io.EOF) {
				b.ended = true
				return nil
			}
			if err != nil {
				return err
			}
			b.ahead = &next
		}
		if b.ahead.Shard != shard {
			return nil
		}
		if err := take(b.ahead.Messages); err != nil {
			return err
		}
		b.done += b.ahead.Records
		b.ahead = nil
	}
	return nil
}
