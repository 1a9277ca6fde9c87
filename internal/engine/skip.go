package engine

import (
	"context"

	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/rules"
)

// skip looks in the history before it answers too_late for an occurrence that the key has no action for.
// The key's state cannot tell one that was left out from one that has run and is forgotten.
func (e *Engine) skip(ctx context.Context, kind, key string, skip rules.Skip) (rules.Decision, error) {
	_, decision, err := e.Log.Execute(ctx, kind, key, skip)
	if err != nil || !decision.MayBeLeftOut() {
		return decision, err
	}
	records, err := history.Records(ctx, e.Log, kind, key)
	if err != nil {
		return rules.Decision{}, err
	}
	for _, record := range records {
		if decision.IsLeftOutBy(record.Events) {
			skip.At, skip.LeftOut = decision.SkippedAt, true
			_, decision, err = e.Log.Execute(ctx, kind, key, skip)
			break
		}
	}
	return decision, err
}
