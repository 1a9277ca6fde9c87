package engine

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker/retry"
)

// Ready returns why commands cannot be answered now, or why this process's node of the embedded cluster has not caught up.
// Unlike health, it leaves out what no other process would do better, such as full storage or a hold.
func (e *Engine) Ready(ctx context.Context) error {
	if status := e.Handles.Conn.Status(); status != nats.CONNECTED {
		return fmt.Errorf("the broker is not reachable: the connection is %s", status)
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if err := e.Namespace.CheckCaughtUp(ctx); err != nil {
		return err
	}
	return e.monitor.refresh(ctx, urgentSurveyAge)
}
