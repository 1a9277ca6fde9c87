package broker

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/health"
)

const (
	// embeddedCluster is the name of every cluster that package embedded runs.
	embeddedCluster = "unless-embedded"
	// With a node's name, these make the subjects on which it says whether it is cut off, and why it has not caught up.
	alonePrefix  = "unless.$broker.alone."
	behindPrefix = "unless.$broker.behind."
)

func (s *Namespace) onEmbeddedCluster() bool {
	return s.handles.Conn.ConnectedClusterName() == embeddedCluster
}

// CheckReady returns why a shard cannot answer, or why this process's node has not caught up.
func (s *Namespace) CheckReady(ctx context.Context) error {
	if s.Health.Counts()[health.Closed] > 0 {
		return ErrClosed
	}
	if err := s.CheckQuorum(ctx); err != nil {
		return err
	}
	if err := s.askNode(ctx, behindPrefix, "has not caught up"); err != nil {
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

// CheckQuorum returns an error if this process's node of the embedded cluster is cut off from both others.
func (s *Namespace) CheckQuorum(ctx context.Context) error {
	return s.askNode(ctx, alonePrefix, "has no quorum")
}

// askNode returns what this process's node of the embedded cluster says is wrong. It returns nil on any other broker.
func (s *Namespace) askNode(ctx context.Context, prefix, fault string) error {
	if !s.onEmbeddedCluster() {
		return nil
	}
	node := s.handles.Conn.ConnectedServerName()
	answer, err := s.handles.Conn.RequestWithContext(ctx, prefix+node, nil)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", node, err)
	}
	if len(answer.Data) > 0 {
		return fmt.Errorf("%s %s: %s", node, fault, answer.Data)
	}
	return nil
}
