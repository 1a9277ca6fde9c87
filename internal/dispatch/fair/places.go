package fair

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
)

// places is the stored list of the grants that count against a limit on concurrency.
//
// A grant is stored before its worker hears of it, by a compare-and-set. So a new dispatcher knows of every handler that may
// be running, and one that has been deposed can grant nothing without first learning what its successor has granted.
type places struct {
	revision uint64
	// changed says that a place has been freed since the list was stored. That is safe to store late. Due says that it is to be stored now.
	changed, due bool
}

func (r *run) placesKey() string { return "places." + r.Kind }

func (r *run) loadPlaces(ctx context.Context) error {
	if !r.Limits.CountsPlaces() {
		return nil
	}
	var value []byte
	if err := retry.Do(ctx, func(ctx context.Context) (err error) {
		value, r.places.revision, err = kv.Load(ctx, r.Control, r.placesKey())
		return err
	}); err != nil {
		return fmt.Errorf("read the places: %w", err)
	}
	var stored []*grant
	if len(value) > 0 && json.Unmarshal(value, &stored) != nil {
		r.Namespace.Logger.WarnContext(ctx, "the list of running handlers is damaged, so they do not count against the limits", "kind", r.Kind)
		return nil
	}
	for _, g := range stored {
		if g != nil && r.grants[g.ID] == nil {
			g.heardAt, g.admitted, g.started = time.Now(), true, true
			r.grants[g.ID] = g
			r.tenant(g.Hint.Tenant).granted++
		}
	}
	return nil
}

func (r *run) savePlaces(ctx context.Context) error {
	value, err := json.Marshal(slices.Collect(maps.Values(r.grants)))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	revision, err := kv.Swap(ctx, r.Control, r.placesKey(), value, r.places.revision)
	if err != nil {
		return fmt.Errorf("store the places: %w", err)
	}
	r.places = places{revision: revision}
	return nil
}
