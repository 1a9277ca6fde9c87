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
	// Anyone may ask, so those who ask at once share one look at the broker.
	looked := e.readiness.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
		defer cancel()
		return nil, e.Namespace.CheckReady(ctx)
	})
	select {
	case result := <-looked:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
