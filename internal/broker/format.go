package broker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/record"
)

// A namespace has one format number, which says what its streams may hold. A process that is too old for it does not start, and
// a new one raises it only while no older one is running. So no running process meets a record that is newer than it knows.

const (
	metaFormat = "unless.format"
	// metaOldShards has the number of shards in formats 1 and 2. Their releases read no
	// format number, but they refuse to start if they cannot read this. So format 3 puts words there.
	metaOldShards = "unless.shards"
	oldShardsNote = "see " + metaFormat
	// unnumberedFormat is the newest that a namespace with no number can have.
	unnumberedFormat = 2

	olderProcessPoll = 250 * time.Millisecond
)

func formatMetadata(shards int) map[string]string {
	return map[string]string{metaFormat: strconv.Itoa(record.Format), metaShards: strconv.Itoa(shards), metaOldShards: oldShardsNote}
}

// storedFormat returns the namespace's format, or an error if this program is too old for it.
func storedFormat(first jetstream.StreamConfig) (int, error) {
	text, numbered := first.Metadata[metaFormat]
	if !numbered {
		return unnumberedFormat, nil
	}
	format, err := strconv.Atoi(text)
	switch {
	case err != nil:
		return 0, fmt.Errorf("stream %s has no usable %s in its metadata", first.Name, metaFormat)
	case format > record.Format:
		return 0, fmt.Errorf("it has format %d, and this program knows only those up to %d; upgrade the program", format, record.Format)
	}
	return format, nil
}

// raiseFormat waits until no older process is running, and then gives the namespace the present format. It rewrites
// no record, so it is one change of a stream's metadata however large the log is.
func (s *Namespace) raiseFormat(ctx context.Context) error {
	first := s.handles.Logs[0]
	format, err := storedFormat(first.CachedInfo().Config)
	if err != nil || format == record.Format {
		return err
	}
	for told := false; ; told = true {
		raised, err := s.tryToRaiseFormat(ctx, first)
		if raised || err != nil && (!told || ctx.Err() == nil) {
			return err
		}
		if !told {
			s.Logger.WarnContext(ctx, "waiting for the processes of an earlier release to stop, since they could not read what this one writes")
		}
		if retry.Pause(ctx, olderProcessPoll) != nil {
			return fmt.Errorf("a process of an earlier release is still running, and could not read format %d; stop all of those first: %w",
				record.Format, ctx.Err())
		}
	}
}

func (s *Namespace) tryToRaiseFormat(ctx context.Context, first jetstream.Stream) (raised bool, err error) {
	running, err := s.anyProcessRuns(ctx)
	if err != nil {
		return false, err
	}
	// The format is read second, as the process that runs may be a new one that has just raised it.
	info, err := s.LogInfo(ctx, 0)
	if err != nil {
		return false, err
	}
	format, err := storedFormat(info.Config)
	if err != nil || format == record.Format {
		return err == nil, err
	}
	if running {
		return false, nil
	}
	if err := s.retireReady(ctx); err != nil {
		return false, err
	}
	_, err = s.amendMetadata(ctx, first, formatMetadata(len(s.handles.Logs)))
	return err == nil, err
}

// anyProcessRuns goes by the open pulls on READY, the stream in which formats 1 and 2 have due hints.
// A running process of those releases has some for the queues that need no handler.
func (s *Namespace) anyProcessRuns(ctx context.Context) (bool, error) {
	ready, err := s.find(ctx, s.StreamName("READY"))
	if ready == nil {
		return false, err
	}
	running, err := retry.Get(ctx, func(ctx context.Context) (bool, error) {
		running := false
		listing := ready.ListConsumers(ctx)
		for info := range listing.Info() {
			running = running || info.NumWaiting > 0
		}
		return running, listing.Err()
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil // Another new process was first.
	}
	return running, err
}

// retireReady leaves DUE as the one stream of due hints. The timekeepers find READY's hints again
// in the log, since they trust no checkpoint of an older format.
func (s *Namespace) retireReady(ctx context.Context) error {
	err := retry.Do(ctx, func(ctx context.Context) error { return s.handles.JS.DeleteStream(ctx, s.StreamName("READY")) })
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete the stream READY: %w", err)
	}
	config := s.handles.Due.CachedInfo().Config
	if config.AllowDirect {
		return nil
	}
	config.AllowDirect = true
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := s.handles.JS.UpdateStream(ctx, config)
		return err
	})
}
