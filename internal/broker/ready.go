package broker

import (
	"context"
	"errors"
	"fmt"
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

// CheckCaughtUp returns why the embedded cluster's node to which this process is connected has not caught up.
// It returns nil on any other broker, whose servers do not stop with this process.
func (s *Namespace) CheckCaughtUp(ctx context.Context) error {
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
