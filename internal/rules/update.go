package rules

import (
	"cmp"
	"strconv"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

const maxRequestIDBytes = 128

// Update is the command that changes the payload of an action that has not started.
type Update struct {
	// ID is needed only if several actions are waiting.
	ID      string
	Tenant  string
	Payload []byte
	// Encoded says that a codec made the payload.
	Encoded bool
	// IfVersion, unless it is nil, is the version that the action must have.
	IfVersion *int64
	// RequestID is the same in each sending of one update. Its event keeps it, so that a
	// sender who has lost the answer can be told that the change in its way is its own.
	RequestID string
	// NothingToEdit says that the caller read no action to make the payload from. Any that waits is a conflict.
	NothingToEdit bool
}

func (u Update) validate(time.Time) error {
	switch {
	case u.RequestID != "" && u.IfVersion == nil:
		return input.Refuse("request_id", "needs if_version, without which a repeat could undo a later update")
	case len(u.RequestID) > maxRequestIDBytes:
		return input.Refuse("request_id", "must be at most %d bytes long, not %d", maxRequestIDBytes, len(u.RequestID))
	}
	return cmp.Or(
		input.ValidateOptionalID(u.ID),
		validateIfVersion(u.IfVersion),
		input.ValidatePayload(u.Payload, u.Encoded),
	)
}

// request returns what the update's event keeps of its request id.
// The condition is part of it, so that an id which is used again for the next version is no repeat.
func (u Update) request() string {
	if u.RequestID == "" {
		return ""
	}
	return hashText(strconv.FormatInt(*u.IfVersion, 10) + ":" + u.RequestID)
}

// Caused reports whether an event comes from a sending of this update.
func (u Update) Caused(event Event) bool { return event.Request != "" && event.Request == u.request() }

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
	case e.Digest != nil:
		return errUpdateOfDigest()
	case u.NothingToEdit || !e.meets(u.IfVersion):
		d.answer(action.Conflict, e)
	default:
		d.Data = u.Payload
		d.emit(Event{Type: action.TaskUpdated, ActionID: e.ID, Encoded: u.Encoded, Request: u.request()})
		d.answer(action.Updated, e)
	}
	return nil
}

// Waiting returns a waiting action: the one with the id, or any if that is empty.
// It passes over other tenants' actions.
func (t Timeline) Waiting(id, tenant string) (action.Action, bool) {
	named := func(e *entry) bool { return (id == "" || e.ID == id) && !OtherTenants(tenant, e.Tenant) }
	if e := t.first(func(e *entry) bool { return isWaiting(e) && named(e) }); e != nil {
		return t.view(e), true
	}
	return action.Action{}, false
}

func isWaiting(e *entry) bool { return e.State == action.StateWaiting }

func errUpdateOfDigest() error {
	return input.Refuse("payload", "of a digest cannot be updated; schedule one of its items again, or cancel that item")
}
