package dispatcher

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

// places is the state of a queue's stored list of the grants that count against a limit on concurrency.
//
// A grant is stored before its worker hears of it, by a compare-and-set. So a new dispatcher knows of every handler that may
// be running, and one that has been deposed can grant nothing without first learning what its successor has granted.
type places struct {
	revision uint64
	// busy says that the list is being read or written.
	loaded, busy bool
	// changed says that a place has been freed since the list was stored. That is safe to store late. Due says that it is to be stored now.
	changed, due bool
	failures     int
	retryAt      time.Time
}

// place is a stored grant. It has only what is needed to count it and to find its lease, since [maxPlaces] of them must fit in one value.
type place struct {
	ID   uint64    `json:"id"`
	Hint placeHint `json:"hint"`
}

type placeHint struct {
	Shard  int
	Name   string
	Seq    uint64
	Tenant hint.Tenant
}

func placesKey(queue string) string { return "places." + queue }

func (q *queue) needsPlaces() bool { return q.limits.countsPlaces() && !q.places.loaded }

func (q *queue) placed() []place {
	list := []place{}
	for _, g := range q.grants {
		if g.placed {
			list = append(list, place{g.id, placeHint{g.Shard, g.Name, g.Seq, g.Tenant}})
		}
	}
	// Grants are sent in the order in which they were made.
	slices.SortFunc(list, func(a, b place) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// syncPlaces starts to read or write the list, if that is needed.
func (r *run) syncPlaces(ctx context.Context, q *queue) {
	switch {
	case q.places.busy || !r.mayRequest():
	case q.needsPlaces() && time.Now().After(q.places.retryAt):
		r.loadPlaces(ctx, q)
	case q.places.loaded && q.places.due:
		r.savePlaces(ctx, q)
	}
}

func (r *run) loadPlaces(ctx context.Context, q *queue) {
	q.places.busy = true
	r.request(ctx, func() (func(), error) {
		brief, cancel := context.WithTimeout(ctx, retry.Patience)
		defer cancel()
		value, revision, err := kv.Load(brief, r.Control, placesKey(q.name))
		return func() {
			if err != nil {
				r.placesFailed(ctx, q, fmt.Errorf("read the places: %w", err))
				return
			}
			q.places.busy, q.places.loaded, q.places.revision = false, true, revision
			r.adoptPlaces(ctx, q, value)
			r.stir(q)
		}, nil
	})
}

func (r *run) adoptPlaces(ctx context.Context, q *queue, value []byte) {
	var stored []place
	if len(value) > 0 && json.Unmarshal(value, &stored) != nil {
		r.Namespace.Logger.WarnContext(ctx, "the list of running handlers is damaged, so they do not count against the limits", "kind", q.name)
		return
	}
	for _, p := range stored {
		if r.grants[p.ID] != nil {
			continue
		}
		g := &grant{id: p.ID, queue: q, heardAt: time.Now(), placed: true, admitted: true, started: true}
		g.Hint = hint.Hint{Shard: p.Hint.Shard, Name: p.Hint.Name, Seq: p.Hint.Seq, Tenant: p.Hint.Tenant}
		r.grants[g.id], q.grants[g.id] = g, g
		q.active++
		g.level().adopt(g.Tenant)
	}
}

func (r *run) savePlaces(ctx context.Context, q *queue) {
	list, expected := q.placed(), q.places.revision
	q.places.busy, q.places.changed, q.places.due = true, false, false
	r.request(ctx, func() (func(), error) {
		revision, err := r.storePlaces(ctx, q.name, list, expected)
		return func() {
			if err != nil {
				r.placesFailed(ctx, q, fmt.Errorf("store the places: %w", err))
				return
			}
			q.places.busy, q.places.failures, q.places.revision = false, 0, revision
			for _, p := range list {
				if g := q.grants[p.ID]; g != nil && g.unsent {
					g.send()
				}
			}
			r.stir(q)
		}, nil
	})
}

func (r *run) storePlaces(ctx context.Context, queue string, list []place, expected uint64) (revision uint64, err error) {
	value, err := json.Marshal(list)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	return kv.Swap(ctx, r.Control, placesKey(queue), value, expected)
}

// placesFailed stops only this queue, until its list has been read again.
func (r *run) placesFailed(ctx context.Context, q *queue, err error) {
	for _, g := range q.grants {
		if g.unsent {
			r.end(g, true)
		}
	}
	q.places.busy, q.places.loaded = false, false
	q.places.failures++
	if q.places.failures > 1 {
		q.places.retryAt = time.Now().Add(tickEvery)
	}
	if q.places.failures >= failuresToReport && ctx.Err() == nil {
		r.reportTrouble(ctx, "kind "+q.name, err)
	}
	r.stir(q)
}
