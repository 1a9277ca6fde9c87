// Package await waits until an action is settled or parked.
package await

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/listen"
	"github.com/unless/unless/internal/rules"
)

// Waiter follows one action. Call Look, and then Wait. Only one goroutine may use it.
type Waiter struct {
	log       *eventlog.Store
	hub       *listen.Hub
	kind, key string
	// id is empty while the waiter goes by [rules.Timeline.Awaited].
	id string

	// found is the action as last seen, or zero. It was looked for in the record at seq.
	found    sighting
	seq      uint64
	standing rules.Standing
}

// sighting is an action with the record that shows it.
type sighting struct {
	action.Action
	in *eventlog.Record
}

// New returns a waiter for the action with this id, or with none for the one that its key is about.
func New(log *eventlog.Store, hub *listen.Hub, kind, key, id string) *Waiter {
	return &Waiter{log: log, hub: hub, kind: kind, key: key, id: id}
}

// Found reports whether the action was on record when last looked for.
func (w *Waiter) Found() bool { return w.found.ID != "" }

// Done reports whether the action is settled or parked.
func (w *Waiter) Done() bool { return w.Found() && !w.found.State.Live() }

// Action returns the action as last seen, with its texts decoded, or the zero value.
func (w *Waiter) Action(ctx context.Context) action.Action {
	return w.log.Coder.DecodeAction(ctx, w.found.Action)
}

// Standing returns what the key knew of the action when it was last seen.
func (w *Waiter) Standing() rules.Standing { return w.standing }

// Output returns the JSON that the action's handler left. It is nil if there is none, or the action is not done.
func (w *Waiter) Output(ctx context.Context) ([]byte, error) {
	if !w.Done() {
		return nil, nil
	}
	return history.Output(ctx, w.log, *w.found.in, w.found.ID)
}

// Look reads the key once. An action that is not there is no error, since its schedule may
// be on the way. But it returns [eventlog.ErrNotFound] if an erase has left the key without actions.
func (w *Waiter) Look(ctx context.Context) error {
	if w.id != "" {
		if err := input.ValidateID(w.id); err != nil {
			return err
		}
	}
	last, err := w.hub.Last(ctx, w.kind, w.key)
	if err != nil {
		return err
	}
	return w.see(ctx, last)
}

// Wait returns nil once the action is done. It returns [eventlog.ErrNotFound] if the action is erased first.
func (w *Waiter) Wait(ctx context.Context) error {
	if w.Done() {
		return nil
	}
	return w.hub.Watch(ctx, w.kind, w.key, func(last *eventlog.Record) (bool, error) {
		err := w.see(ctx, last)
		return w.Done(), err
	})
}

func (w *Waiter) see(ctx context.Context, last *eventlog.Record) error {
	found, err := w.find(ctx, last)
	if err != nil {
		return err
	}
	timeline := &last.Timeline
	erased := !timeline.ErasedAt.IsZero() && len(timeline.Entries) == 0 && timeline.Series == nil
	vanished := w.id != "" && w.Found()
	if found.ID == "" && (erased || vanished) {
		return eventlog.ErrNotFound
	}
	// A series always has a next occurrence, so a waiter that did not keep to one would never be done.
	if found.SeriesID != "" {
		w.id = found.ID
	}
	w.found, w.seq = found, last.Seq
	if found.in != nil {
		w.standing = found.in.Timeline.Standing(found.ID)
	}
	if !w.Done() {
		w.found.in = nil // It may hold a large payload, and the wait may be long.
	}
	return nil
}

// find returns the zero value if the action is not on record.
func (w *Waiter) find(ctx context.Context, last *eventlog.Record) (sighting, error) {
	if w.id == "" {
		found, _ := last.Timeline.Awaited()
		return sighting{found, last}, nil
	}
	if found, remembered := last.Timeline.Action(w.id); remembered {
		return sighting{found, last}, nil
	}
	// The history is long to read, and cannot have gained the action unless a record went by unseen.
	missedNone := last.Seq == w.seq || w.seq != 0 && last.Prev == w.seq
	if !w.Found() && missedNone {
		return sighting{}, nil
	}
	return recall(ctx, w.log, w.kind, w.key, w.id)
}
