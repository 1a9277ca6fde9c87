package engine

import (
	"context"
	"fmt"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// endWaitsFor follows a retry that is to run now. A busy kind or tenant would hold its action back as its own wait did.
func (e *Engine) endWaitsFor(ctx context.Context, c *command.Command, decision rules.Decision) error {
	if !c.Now || decision.Outcome != action.Retried {
		return nil
	}
	if err := e.Worker.EndWaits(ctx, c.Kind, decision.Action().Tenant); err != nil {
		return fmt.Errorf("unless: the action is retried, but its kind or tenant may still wait; repeat the retry: %w", err)
	}
	return nil
}
