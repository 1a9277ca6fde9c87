package cli

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// previewErase prints what an erase by tag or tenant would remove, and what it would keep on the same keys.
func (a *app) previewErase(ctx context.Context, by filter, stamp time.Time) error {
	query := by.query()
	query.Set("limit", strconv.Itoa(wire.MaxPageSize))
	if !stamp.IsZero() {
		query.Set("issued_at", phrase.ExactInstant(stamp))
	}
	page, err := client.Get[wire.ErasePreview](ctx, a.client, "v1/erase/preview", query)
	if err != nil {
		return err
	}
	report := a.beginReport(true)
	for {
		for _, key := range page.Keys {
			if err := report.addErasedKey(key); err != nil {
				return err
			}
		}
		if page.NextCursor == "" {
			return report.end()
		}
		query.Set("cursor", page.NextCursor)
		page, err = client.Get[wire.ErasePreview](ctx, a.client, "v1/erase/preview", query)
		if err != nil {
			return exit.WithHint(cmp.Or(err, report.end()), "The list is not complete. Run the command again.")
		}
	}
}

// addErasedKey reports a key once, though it may come on several pages.
func (r *bulkReport) addErasedKey(key wire.ErasedKey) error {
	name := wire.KeyRequest{Kind: key.Kind, Key: key.Key}
	if r.erased[name] {
		return nil
	}
	r.erased[name] = true
	if !r.AsJSON {
		r.Printf("%s: the history of %s %s", matched, key.Kind, terminal.Word(key.Key))
	}
	if key.Series != nil {
		r.addSeries(key.Kind, key.Key)
	}
	if err := r.addEach(matched, key.Erased); err != nil {
		return err
	}
	return r.addEach(action.Spared, key.Spared)
}

func (r *bulkReport) addEach(outcome action.Outcome, actions []wire.Action) error {
	for _, listed := range actions {
		if err := r.add(listed, wire.Result{Outcome: outcome, Action: &listed}); err != nil {
			return err
		}
	}
	return nil
}
