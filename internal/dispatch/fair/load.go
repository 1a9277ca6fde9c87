package fair

import (
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

const maxLoads = 16

var (
	errLoaded = errors.New("all are loaded")
	// errMissing ends the run and is not taken for an empty queue, since a deposed leader of the stream may answer from an old copy.
	errMissing = errors.New("a message of DUE is missing")
)

// loadHolds reads the holds before any hint is granted. In the stream they lie behind the hints that they hold back.
func (r *run) loadHolds(ctx context.Context) error {
	const filter = "*." + holdToken
	first, err := broker.Next(ctx, r.Due, r.subject(filter), 1)
	if err != nil || first == nil {
		return err
	}
	// The last may expire before it is read. The run then starts again.
	ctx, cancel := context.WithTimeout(ctx, steadyAfter)
	defer cancel()
	err = r.follow(ctx, filter, func(m message, isLast bool) error {
		if r.hold(m.tenant, m.holdUntil, r.now()); isLast {
			return errLoaded
		}
		return nil
	})
	if errors.Is(err, errLoaded) {
		return nil
	}
	return err
}

// note takes in the next message of the scan.
func (r *run) note(ctx context.Context, m message) {
	if r.scanned = m.seq; m.isHold {
		r.hold(m.tenant, m.holdUntil, r.now())
		return
	}
	r.add(m.tenant, m.seq, r.now(), func() []hint.Hint {
		hints, err := r.decode(m.tenant, m.hints)
		if err != nil {
			r.noteUnreadable(ctx, m.seq, err)
		}
		return hints
	})
}

func (r *run) decode(tenant hint.Tenant, data []byte) ([]hint.Hint, error) {
	hints, err := hint.Decode(data, r.Shards)
	for i := range hints {
		hints[i].Tenant = tenant
	}
	return hints, err
}

// noteUnreadable has the hints of a damaged message made again.
func (r *run) noteUnreadable(ctx context.Context, seq uint64, why error) {
	r.Namespace.Logger.WarnContext(ctx, "rebuilding timers from the log", "cause", "a message in DUE is damaged", "error", why)
	if err := r.Namespace.RebuildTimers(ctx); err != nil {
		r.purger.keep(seq)
		r.fail(err)
	}
}

// startLoads refills the buffers that are low.
func (r *run) startLoads(ctx context.Context) {
	for ; len(r.toLoad) > 0 && r.loads < maxLoads; r.toLoad = r.toLoad[1:] {
		t := r.toLoad[0]
		r.loads++
		at, last, size := t.next, t.last, max(r.bufferSize()-len(t.buffer), 1)
		r.aside(ctx, func() (func(), error) {
			var items []item
			unreadable := map[uint64]error{}
			for at.seq <= last && len(items) < size && len(unreadable) == 0 {
				msg, err := broker.Next(ctx, r.Due, r.subject(t.id.String()), at.seq)
				if err == nil && (msg == nil || msg.Sequence > last) {
					err = errMissing
				}
				if err != nil {
					return nil, fmt.Errorf("read DUE: %w", err)
				}
				if msg.Sequence != at.seq {
					at = position{seq: msg.Sequence}
				}
				hints, err := r.decode(t.id, msg.Data)
				if err != nil {
					unreadable[msg.Sequence] = err
				}
				items, at = take(items, hints, at, size)
			}
			return func() {
				for seq, why := range unreadable {
					r.noteUnreadable(ctx, seq, why)
				}
				r.loads--
				t.buffer, t.next, t.loading = append(t.buffer, items...), at, false
				r.review(t, r.now())
			}, nil
		})
	}
}
