package operation

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

const (
	// keptOperations is how many a label keeps before it merges those that are done.
	keptOperations = 32
	// maxOperations is how many a label can hold.
	maxOperations = 256
)

// Begin is the command that adds an operation to those of its label, unless they already have it.
type Begin struct {
	Label rules.Label
	// Operation has what the caller asks for, and the fence.
	rules.Operation
}

// Validate checks all that can be checked without the label's operations.
func (b Begin) Validate(now time.Time) error {
	return cmp.Or(input.ValidateStamp(b.IssuedAt, now), input.ValidateStampAge(b.IssuedAt, now))
}

func (b Begin) decide(d *decider) error {
	if err := b.Validate(d.now); err != nil {
		return err
	}
	o := b.Operation
	o.IssuedAt = o.IssuedAt.UTC()
	o.Reason = input.Clip(o.Reason)
	o.WakeAt = d.now

	repeat := d.giveID(&o, b.Label)
	d.ID = o.ID
	if repeat {
		return nil
	}
	if err := d.makeRoom(); err != nil {
		return err
	}
	d.Operations = append(d.Operations, o)
	d.eraseReasons()
	if o.Erase {
		// The label's earlier records have the reasons too, so they are overwritten as an erased key's are.
		d.Erased = &rules.Stamp{IssuedAt: o.IssuedAt}
	}
	return nil
}

// giveID sets an operation's id, and reports whether the label already has that operation.
func (d *decider) giveID(o *rules.Operation, label rules.Label) (repeat bool) {
	for {
		o.ID = o.IDUnder(label)
		old := Find(d.Operations, o.ID)
		switch {
		case old == nil:
			return false
		case Expired(old, d.now.Add(-d.retention)):
			old.ID += "-expired" // It stays in force, beside the new one that takes its id.
			return false
		case !o.Unstamped:
			return true
		}
		// An unstamped operation is never a repeat, even if the clock has not moved.
		o.IssuedAt = o.IssuedAt.Add(time.Nanosecond)
	}
}

func (d *decider) makeRoom() error {
	for len(d.Operations) >= keptOperations {
		if !d.mergeOldest() {
			break
		}
	}
	if len(d.Operations) >= maxOperations {
		return input.Refuse("tag",
			"or tenant already has %d operations that are unfinished or for different kinds, which is the limit", maxOperations)
	}
	return nil
}

// mergeOldest drops the oldest operation that has an heir, and reports whether there was one. The heir covers all that
// it did, and takes over its stamp to judge whether it was in time for a schedule that is still to arrive.
func (d *decider) mergeOldest() bool {
	for i := range d.Operations {
		old := &d.Operations[i]
		for j := range d.Operations {
			heir := &d.Operations[j]
			if i == j || !canInherit(heir, old) {
				continue
			}
			first := old.FirstIssuedAt
			if first.IsZero() {
				first = old.IssuedAt
			}
			if heir.FirstIssuedAt.IsZero() || first.Before(heir.FirstIssuedAt) {
				heir.FirstIssuedAt = first
			}
			heir.DoneAt = later(heir.DoneAt, old.DoneAt)
			heir.Ends = nil
			d.Operations = slices.Delete(d.Operations, i, i+1)
			return true
		}
	}
	return false
}

func canInherit(heir, old *rules.Operation) bool {
	alike := heir.Kind == old.Kind && heir.Erase == old.Erase && heir.Force == old.Force
	return alike && old.Done() && heir.Done() && !heir.IssuedAt.Before(old.IssuedAt)
}

// eraseReasons takes the reason from each cancel-all that was issued before an erase-all of the same actions.
func (d *decider) eraseReasons() {
	for i := range d.Operations {
		cancel := &d.Operations[i]
		for j := range d.Operations {
			erase := &d.Operations[j]
			follows := !cancel.IssuedAt.After(erase.IssuedAt)
			// Of two operations, an unstamped one that arrived second is the later.
			if d.Operations[max(i, j)].Unstamped {
				follows = j > i
			}
			if erase.Erase && follows && (erase.Kind == "" || cancel.Selects(erase.Kind)) {
				cancel.Reason = ""
			}
		}
	}
}
