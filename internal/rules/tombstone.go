package rules

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
)

// maxTombstones keeps the fullest timeline within a message.
const maxTombstones = 128

// tombstone is all that a key keeps of a cancelled action after the retention. Without it, a
// repeat of the schedule, which has the same id but a fresh stamp, would bring the action back.
type tombstone struct {
	// ID is a hash of the action's tenant and id.
	ID    string    `json:"id" cbor:"1,keyasint,omitempty"`
	DueAt time.Time `json:"due_at" cbor:"2,keyasint,omitzero"`
}

func hashID(tenant, id string) string { return hashText(tenant + "\x00" + id) }

// hasOwnID reports whether the schedule has an id that its caller may use again with a fresh stamp. The clients
// and the outbox give a UUIDv7 and a stamp to a schedule that has none, and repeat the two only together.
func (s Schedule) hasOwnID() bool {
	if s.GeneratedID {
		return false
	}
	id, err := uuid.Parse(s.ID)
	return s.Unstamped || err != nil || id.Version() != 7
}

// leaveTombstone is for an action that is being forgotten.
func (t *Timeline) leaveTombstone(e *entry) {
	if !e.OwnID || e.State != action.StateCancelled {
		return
	}
	left := tombstone{ID: hashID(e.Tenant, e.scheduleID()), DueAt: later(e.DueAt, e.FirstDueAt)}
	// The steps of a sequence share one.
	if i := slices.IndexFunc(t.Tombstones, func(old tombstone) bool { return old.ID == left.ID }); i >= 0 {
		t.Tombstones[i].DueAt = later(t.Tombstones[i].DueAt, left.DueAt)
		return
	}
	t.Tombstones = append(t.Tombstones, left)
}

func (t *Timeline) hasTombstone(tenant, id string) bool {
	if len(t.Tombstones) == 0 {
		return false
	}
	hash := hashID(tenant, id)
	return slices.ContainsFunc(t.Tombstones, func(old tombstone) bool { return old.ID == hash })
}

// forgetTombstones drops those whose fire time has passed, and the oldest of those beyond the limit.
func (t *Timeline) forgetTombstones(now time.Time) {
	t.Tombstones = slices.DeleteFunc(t.Tombstones, func(old tombstone) bool { return old.DueAt.Before(now) })
	t.Tombstones = t.Tombstones[max(0, len(t.Tombstones)-maxTombstones):]
	if len(t.Tombstones) == 0 {
		t.Tombstones = nil
	}
}
