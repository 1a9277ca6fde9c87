package rules

import (
	"cmp"
	"math"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Conflict is the outcome of an update whose condition has failed. Users never see it.
const Conflict action.Outcome = "conflict"

// NoPayload is the condition of an update whose caller found no action to edit.
const NoPayload = math.MaxUint64

// Update is the command that changes the payload of an action that has not started.
type Update struct {
	// ID is needed only if several actions are waiting.
	ID      string
	Tenant  string
	Payload []byte
	// Encoded says that a codec made the payload.
	Encoded bool
	// IfPayloadAt, unless it is zero, is the record in which the caller read the payload that it has edited.
	IfPayloadAt uint64
}

func (u Update) validate(time.Time) error {
	return cmp.Or(input.ValidateOptionalID(u.ID), input.ValidatePayload(u.Payload, u.Encoded))
}

func (u Update) decide(d *decider) error {
	if err := d.catchUp(d.now); err != nil {
		return err
	}
	e, err := d.choose(u.ID, isWaiting)
	switch {
	case err != nil:
		return err
	case e == nil:
		d.answerNotWaiting(u.ID)
	case u.IfPayloadAt != 0 && u.IfPayloadAt != e.PayloadSeq:
		d.answer(Conflict, e)
	default:
		d.Data = u.Payload
		d.emit(Event{Type: action.TaskUpdated, ActionID: e.ID, Encoded: u.Encoded})
		d.answer(action.Updated, e)
	}
	return nil
}

// Waiting returns the id of a waiting action: the given one, or any if that is empty.
// It passes over other tenants' actions.
func (t Timeline) Waiting(id, tenant string) (string, bool) {
	named := func(e *entry) bool { return (id == "" || e.ID == id) && !OtherTenants(tenant, e.Tenant) }
	if e := t.first(func(e *entry) bool { return isWaiting(e) && named(e) }); e != nil {
		return e.ID, true
	}
	return "", false
}

func isWaiting(e *entry) bool { return e.State == action.StateWaiting }
