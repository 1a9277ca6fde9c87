package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	lookForLeadersEvery = 2 * time.Second
	// leaderlessFor is longer than two elections.
	leaderlessFor = 20 * time.Second
)

func (s *Namespace) derivedStreams() []string {
	return []string{s.StreamName("TIMERS"), s.StreamName("DUE"), s.StreamName("LABELS"), "KV_" + s.StreamName("CHECKPOINTS")}
}

// ReplaceLeaderless makes anew each derived stream that has no leader for long, while every log has one.
// After a power cut of all nodes, a stream that had just emptied can come back behind its own snapshot
// on each of them. It then never elects a leader, and nothing runs. It returns nil when the context ends.
func (s *Namespace) ReplaceLeaderless(ctx context.Context) error {
	var watching sync.WaitGroup
	for _, name := range s.derivedStreams() {
		watching.Go(func() { s.watchLeader(ctx, name) })
	}
	watching.Wait()
	return nil
}

func (s *Namespace) watchLeader(ctx context.Context, name string) {
	var since time.Time
	for retry.Pause(ctx, lookForLeadersEvery) == nil {
		switch {
		case s.Replicas() == 1 || !s.lacksLeader(ctx, name) || !s.logsAreLed(ctx):
			since = time.Time{}
		case since.IsZero():
			since = time.Now()
		case time.Since(since) > leaderlessFor:
			s.replace(ctx, name)
			since = time.Time{}
		}
	}
}

// lacksLeader is also true if no one answers for the stream, which is how a cluster may say so.
func (s *Namespace) lacksLeader(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	stream, err := s.handles.JS.Stream(ctx, name)
	if err == nil {
		err = checkLed(stream.CachedInfo())
	}
	return retry.Transient(err)
}

func (s *Namespace) logsAreLed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	for _, log := range s.handles.Logs {
		if info, err := log.Info(ctx); err != nil || checkLed(info) != nil {
			return false
		}
	}
	return true
}

// replace leaves the rebuild to the timekeepers, whose checkpoints no longer match. If two processes
// replace a stream in turn, that only costs a second rebuild.
func (s *Namespace) replace(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, leaderlessFor)
	defer cancel()
	s.Logger.WarnContext(ctx, "a derived stream cannot elect a leader, so it is made again from the log", "stream", name)
	deleting, stop := context.WithTimeout(ctx, retry.Patience)
	defer stop()
	// A stream with no leader is deleted with no answer.
	err := s.handles.JS.DeleteStream(deleting, name)
	if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) || retry.Transient(err) {
		_, err = s.Provide(ctx)
	}
	if err == nil {
		s.Nudge(NudgeRepair, nil)
	} else if !errors.Is(err, context.Canceled) {
		s.Logger.WarnContext(ctx, "the derived stream could not be made again yet", "stream", name, "error", err)
	}
}

// whileReplacingLeaderless is for start-up, which needs the derived streams before any process can run.
func (s *Namespace) whileReplacingLeaderless(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = s.ReplaceLeaderless(ctx) })
	return func() {
		cancel()
		watching.Wait()
	}
}
