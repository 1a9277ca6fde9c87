package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"
)

const (
	// maxSyncsAtOnce bounds the streams that are synced at once, since each sync takes a thread.
	maxSyncsAtOnce = 64
	// stalledAfter is well before the server drops a client that has stopped reading.
	stalledAfter = 5 * time.Second
)

// canShareSync picks Unless's own streams, and of those only the ones from which the server removes nothing as it
// appends. In a bucket, a power cut could otherwise keep the removal of a key's old value and lose the new one.
// The stored position of a work queue's consumer could get ahead of its stream, and it would then skip messages.
func canShareSync(config *server.StreamConfig) bool {
	removesAsItAppends := config.MaxMsgsPer > 0 || config.MaxMsgs > 0 || config.AllowRollup ||
		config.MaxBytes > 0 && config.Discard == server.DiscardOld
	return isOwnStream(config.Name) && config.Replicas == 1 && config.Retention == server.LimitsPolicy &&
		!removesAsItAppends
}

func isOwnStream(name string) bool { return strings.HasPrefix(name, "UNLESS_") }

// sharedSync takes over from the server the syncing of appends, so that one sync serves many writes.
// It works in rounds. A round syncs every stream that has changed since the last.
type sharedSync struct {
	account *server.Account
	logger  *slog.Logger
	// onFailure is called once, and must not wait for a round.
	onFailure func()
	declined  sync.Once
	// begun counts the rounds.
	begun atomic.Uint64

	// mu is held for a whole round.
	mu      sync.Mutex
	streams []*streamFiles
	stalled *time.Timer
	// err is why no round will succeed again.
	err error
}

func newSharedSync(account *server.Account, logger *slog.Logger, onFailure func()) *sharedSync {
	s := &sharedSync{account: account, logger: logger, onFailure: onFailure}
	s.stalled = time.AfterFunc(stalledAfter, func() {
		logger.Warn("the embedded broker's disk is stalled: a sync has not ended", "after", stalledAfter)
	})
	s.stalled.Stop()
	return s
}

// adopt takes over a stream's syncs if it can. Until then, the server syncs each write itself.
func (s *sharedSync) adopt(name string) {
	if !isOwnStream(name) {
		return
	}
	if err := s.tryToAdopt(name); err != nil {
		s.declined.Do(func() { reportNoSharedSync(s.logger, err) })
	}
}

func reportNoSharedSync(logger *slog.Logger, cause error) {
	logger.Warn("the embedded broker cannot share syncs, so it syncs each write, which is slower", "cause", cause)
}

func (s *sharedSync) tryToAdopt(name string) error {
	store, err := findFileStore(s.account, name)
	if store == nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	isKnown := slices.ContainsFunc(s.streams, func(known *streamFiles) bool { return known.store.mu == store.mu })
	if isKnown || s.err != nil {
		return nil
	}
	store.shrinkBlocks()
	stream, err := watchStream(name, store)
	if stream != nil {
		s.streams = append(s.streams, stream)
	}
	return err
}

// sync returns once all that the server had written before the call is on disk. Callers that wait together share a round.
func (s *sharedSync) sync() error {
	before := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.begun.Load() > before {
		return s.err
	}
	s.begun.Add(1)
	// A failed sync is never tried again: the system may have dropped the data, and would then report success.
	if s.err = s.round(); s.err != nil {
		s.logger.Error("the embedded broker stops, since it could not sync; check the disk, and restart", "error", s.err)
		s.onFailure()
	}
	return s.err
}

func (s *sharedSync) round() error {
	var changed []*streamFiles
	for _, stream := range s.streams {
		if stream.mayHaveChanged() {
			changed = append(changed, stream)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	s.stalled.Reset(stalledAfter)
	defer s.stalled.Stop()
	err := syncTogether(changed)
	if slices.ContainsFunc(changed, (*streamFiles).isClosed) {
		s.forgetClosed()
	}
	return err
}

// syncTogether lets the streams share the wait for the disk, and the file system's journal commit.
func syncTogether(streams []*streamFiles) error {
	syncOne := func(stream *streamFiles) error {
		if err := stream.sync(); err != nil {
			return fmt.Errorf("embedded: sync stream %s: %w", stream.name, err)
		}
		return nil
	}
	var others errgroup.Group
	others.SetLimit(maxSyncsAtOnce)
	for _, stream := range streams[1:] {
		others.Go(func() error { return syncOne(stream) })
	}
	return errors.Join(syncOne(streams[0]), others.Wait())
}

func (s *sharedSync) forgetClosed() {
	s.streams = slices.DeleteFunc(s.streams, func(stream *streamFiles) bool {
		if stream.isClosed() {
			stream.close()
		}
		return stream.isClosed()
	})
}

// syncEvery runs rounds until stop is closed, or one fails.
func (s *sharedSync) syncEvery(interval time.Duration, stop <-chan struct{}) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if s.sync() != nil {
				return
			}
		case <-stop:
			return
		}
	}
}

// close syncs what is left, for which the server must have stopped. It also returns the error of an earlier round.
func (s *sharedSync) close() error {
	err := s.sync()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stream := range s.streams {
		stream.close()
	}
	s.streams, s.err = nil, net.ErrClosed
	return err
}
