package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// embeddedCluster is the name of every cluster that package embedded runs.
	embeddedCluster = "unless-embedded"
	// behindPrefix and a node's name make the subject on which that node says why it has not caught up.
	behindPrefix = "unless.$broker.behind."
)

func (s *Namespace) onEmbeddedCluster() bool {
	return s.handles.Conn.ConnectedClusterName() == embeddedCluster
}

// CheckReady returns why a shard cannot answer, or why this process's node has not caught up.
func (s *Namespace) CheckReady(ctx context.Context) error {
	if err := s.checkCaughtUp(ctx); err != nil {
		return err
	}
	var asking errgroup.Group
	for shard, log := range s.handles.Logs {
		asking.Go(func() error {
			// This reads as a command does. A busy server answers for a stream's information last,
			// so asking for that would make every node unready at once under load.
			_, err := Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return log.GetLastMsgForSubject(ctx, s.LogPrefix(shard)+"$log.none")
			})
			if err != nil {
				return fmt.Errorf("shard %d does not answer: %w", shard, err)
			}
			return nil
		})
	}
	return asking.Wait()
}

// checkCaughtUp returns why the embedded cluster's node to which this process is connected has not caught up.
// It returns nil on any other broker, whose servers do not stop with this process.
func (s *Namespace) checkCaughtUp(ctx context.Context) error {
	if !s.onEmbeddedCluster() {
		return nil
	}
	node := s.handles.Conn.ConnectedServerName()
	answer, err := s.handles.Conn.RequestWithContext(ctx, behindPrefix+node, nil)
	if err == nil && len(answer.Data) > 0 {
		err = errors.New(string(answer.Data))
	}
	if err != nil {
		return fmt.Errorf("%s has not caught up: %w", node, err)
	}
	return nil
}
