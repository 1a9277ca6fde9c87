package rules

import (
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// reasonWithdrawn is on the event that moves a digest because a cancel covers the stamp of a replaced item.
const reasonWithdrawn = "withdrawn"

// withdrawn is what a cancel keeps of the item that it took out of a digest, to know a repeat of that item by.
type withdrawn struct {
	IssuedAt int64  `json:"issued_at" cbor:"1,keyasint,omitempty"`
	Request  string `json:"request,omitempty" cbor:"2,keyasint,omitempty"`
}

func (c Cancel) validateItem() error {
	switch {
	case c.Item == "":
		return nil
	case c.ID != "":
		return input.Refuse("item", "is found in whichever digest has it, so it cannot go with an id")
	case c.Seal:
		return input.Refuse("seal", "covers every action of the key, so it cannot go with an item")
	}
	return input.ValidateItem(c.Item)
}

// itemHash is what a remembered cancel keeps of its item's id.
func (c Cancel) itemHash() string {
	if c.Item == "" {
		return ""
	}
	return hashText(c.Item)
}

// coversAsItem is [covers] for a cancel of an item, and an action that stands for that item.
func coversAsItem(c RememberedCancel, alone *entry) bool {
	c.Item = ""
	return covers(&c, alone)
}

// decideItem withdraws an item. It never stops or undoes a digest, which has other items too.
func (c Cancel) decideItem(d *decider) error {
	t := &d.Timeline
	cancel := c.remembered(d)
	covered := func(e *entry) bool {
		it, ok := e.findItem(c.Item)
		return ok && coversAsItem(cancel, e.withOnly(it))
	}
	holder, it := d.waitingItem(c.Item)
	withdraws := holder != nil && covered(holder) && nullifies(&cancel, holder)
	if withdraws && cancel.Withdrawn == nil {
		cancel.Withdrawn = &withdrawn{IssuedAt: it.IssuedAt, Request: it.Request}
	}
	t.remember(&cancel)

	for e := range d.entries {
		if covered(e) && (e.State.Live() || predates(&cancel, e)) && (e != holder || !withdraws) {
			d.answer(fateOfItems(e), e)
		}
	}
	firstEvent := len(d.Events)
	cause := Event{Stamp: Stamp{IssuedAt: cancel.IssuedAt}, Reason: cancel.Reason, Item: c.Item}
	switch {
	case withdraws:
		d.withdraw(holder, []int{it.Arrival}, cause)
		d.answer(action.Cancelled, holder)
	case holder != nil && !covered(holder):
		d.retime(holder, cause)
		d.Spared = append(d.Spared, t.view(holder))
	}
	d.Outcome = overall(d.Answers)
	if len(d.Answers) == 0 {
		d.answerForPastItem(&cancel, c.Item, t.latest(covered))
	}
	d.WillRun = d.willRun(&cancel, c.Item)
	if len(d.Events) == firstEvent {
		cause.Outcome = d.Outcome
		d.emitAs(action.CancelRecorded, cause)
	}
	d.Events[firstEvent].Cancel = &cancel
	return nil
}

// fateOfItems is the answer for those that a cancel leaves in a digest.
func fateOfItems(e *entry) action.Outcome {
	if e.State == action.StateCancelled || e.State == action.StateMissed {
		return action.Cancelled
	}
	return action.TooLate
}

// answerForPastItem says what came of an item that no live digest has. Last is the latest digest with it, or nil.
func (d *decider) answerForPastItem(c *RememberedCancel, id string, last *entry) {
	var kept item
	if last != nil {
		kept, _ = last.findItem(id)
	}
	withdrewLater := func(old RememberedCancel) bool {
		isSame := old.Item == c.Item && !OtherTenants(old.Tenant, c.Tenant)
		return isSame && old.Withdrawn != nil && old.Withdrawn.IssuedAt > kept.IssuedAt
	}
	switch {
	case len(d.Spared) == 0 && slices.ContainsFunc(d.Timeline.Cancels, withdrewLater):
		d.answer(action.Cancelled, nil)
	case last != nil:
		d.answer(fateOfItems(last), last)
	}
}

// isWithdrawn reports whether a cancel of an item has arrived before it.
// The fire time has no say in that, since items that are still on their way may move it.
func (t *Timeline) isWithdrawn(alone *entry, it item) bool {
	hash := hashText(it.ID)
	return slices.ContainsFunc(t.Cancels, func(c RememberedCancel) bool {
		if c.Item != hash || OtherTenants(c.Tenant, alone.Tenant) {
			return false
		}
		isRepeat := c.Withdrawn != nil && it.repeats(item{IssuedAt: c.Withdrawn.IssuedAt, Request: c.Withdrawn.Request})
		return isRepeat || coversAsItem(c, alone)
	})
}

// cancelOlderItems applies a cancel to the digests that it does not cover as a whole, as they have later items too.
func (d *decider) cancelOlderItems(c *RememberedCancel) {
	d.Timeline.remember(c) // The fire times no longer count from the stamps that it covers.
	cause := Event{Stamp: Stamp{IssuedAt: c.IssuedAt}, Reason: c.Reason}
	withdrew := false
	for e := range d.entries {
		if e.Digest == nil || c.ID != "" || covers(c, e) || !d.sees(e) {
			continue
		}
		older := e.itemsWhere(func(alone *entry) bool { return covers(c, alone) })
		switch {
		case len(older) == 0:
			d.retime(e, cause)
		case isWaiting(e) && nullifies(c, e):
			d.withdraw(e, older, cause)
			withdrew = true
		case e.State.Live() || predates(c, e):
			d.answer(fateOfItems(e), e)
			d.Outcome = overall(d.Answers)
		}
	}
	// The digest will still run, so it gets no answer of its own.
	if withdrew && d.Outcome == action.Registered {
		d.Outcome = action.Cancelled
	}
}

// withdrawWhere takes the items that match out of the waiting digests.
func (d *decider) withdrawWhere(match func(*entry) bool, cause Event) {
	for e := range d.entries {
		if isWaiting(e) {
			d.withdraw(e, e.itemsWhere(match), cause)
		}
	}
}

// withdraw takes items out of a waiting digest. If none would be left, it cancels the digest instead.
func (d *decider) withdraw(e *entry, arrivals []int, cause Event) {
	if len(arrivals) == 0 {
		return
	}
	cause.ActionID = e.ID
	left := without(e.items(), arrivals)
	if len(left) == 0 {
		d.emitAs(action.TaskCancelled, cause)
		return
	}
	if cause.Item == "" {
		cause.Count = len(arrivals)
	}
	cause.DueAt = d.Timeline.fireTimeAfterCancel(e, left, cause.IssuedAt)
	cause.Digest = &digestChange{Removed: arrivals}
	d.emitAs(action.TaskUpdated, cause)
}

// retime is for a cancel that covers no item, but perhaps the stamp of a replaced one.
// That stamp says from when max_wait counts, and which pauses cover the digest.
func (d *decider) retime(e *entry, cause Event) {
	if !isWaiting(e) || !cause.IssuedAt.Before(e.DueAt) {
		return
	}
	if d.Timeline.firstStampOf(e.items()).After(e.firstIssuedAt()) {
		cause.ActionID, cause.Reason, cause.Digest = e.ID, reasonWithdrawn, &digestChange{}
		cause.DueAt = d.Timeline.fireTimeAfterCancel(e, e.items(), cause.IssuedAt)
		d.emitAs(action.TaskRescheduled, cause)
	}
}
