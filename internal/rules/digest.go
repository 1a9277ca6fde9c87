package rules

import (
	"cmp"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// A digest is a debounced action that keeps the payload of each trigger, as an item. Its stamp and its fire time are
// functions of the items that it has, and not of how it came by them. So the order of arrival does not matter, and a
// withdrawn item leaves the same digest as one that was cancelled before it arrived.

// DefaultMaxItems is how many items make a digest full, unless its schedule says otherwise.
const DefaultMaxItems = 100

const (
	// mostItems bounds max_items, and the withdrawals that a key remembers.
	mostItems = 256
	// maxEarlierStamps bounds [item.Earlier].
	maxEarlierStamps = 8
	// These bound the [stateBytes] of a key's unsettled digests, and of its settled ones.
	maxUnsettledItemBytes = 192 << 10
	maxSettledItemBytes   = 64 << 10

	// reasonFull is on the event that makes a full digest due.
	reasonFull = "full"
)

func (s Schedule) validateDigest() error {
	isDigest := s.Mode == action.ModeDigest
	switch {
	case !isDigest && (s.Item != "" || s.Import != nil && len(s.Import.Items) > 0):
		return input.Refuse("item", "goes only with the mode digest")
	case !isDigest && s.MaxItems != 0:
		return input.Refuse("max_items", "goes only with the mode digest")
	case !isDigest, s.When.repeats: // A series refuses the mode.
		return nil
	case s.MaxItems < 0 || s.MaxItems > mostItems:
		return RefuseMaxItems(s.MaxItems)
	case s.Import != nil:
		return s.Import.validateItems()
	case s.Item == "":
		return input.Refuse("item", "is needed with the mode digest, as the id by which a repeat or a cancel finds it")
	case !s.Encoded && len(s.Payload)+len("[]") > input.MaxPayloadBytes:
		return input.Refuse("payload", "is %d bytes; the limit is %d KiB, with the brackets of the digest's list",
			len(s.Payload), input.MaxPayloadBytes>>10)
	}
	return input.ValidateItem(s.Item)
}

// RefuseMaxItems returns the error for a max_items that is out of range.
func RefuseMaxItems(n int) error {
	return input.Refuse("max_items", "must be 1 to %d, not %d", mostItems, n)
}

// decideItem adds the payload to the key's digest.
func (s Schedule) decideItem(d *decider) error {
	t := &d.Timeline
	event := s.event()
	event.Item = s.Item
	added := s.newItem(t, &event)
	holder, old := d.waitingItem(s.Item)
	if past := d.pastHolderOf(added); past != nil {
		d.answerRepeat(past)
		return nil
	}
	if holder != nil && added.repeats(old) {
		d.answer(action.Duplicate, holder)
		return nil
	}
	if s.isStale(d) {
		d.answer(action.Stale, nil)
		return nil
	}
	target := cmp.Or(holder, d.openDigest())
	if t.overrides(s.alone(added, target), added) {
		d.answer(action.Cancelled, nil)
		return nil
	}
	if err := s.checkLabels(target); err != nil {
		return err
	}

	switch {
	case holder == nil:
		d.Data = s.Payload
	case added.rank() > old.rank():
		d.Data = s.Payload
		added.Earlier = t.earlierStamps(old, old.IssuedAt)
	default:
		// The payload is outdated, but max_wait counts from this stamp too.
		old.Earlier = t.earlierStamps(old, added.IssuedAt)
		added = old
	}
	target = s.addItem(d, target, added, event)
	if d.broken != nil {
		return d.broken
	}
	d.answer(action.Scheduled, target)
	return cmp.Or(t.checkRoom(0), t.checkRoomForItems())
}

func (s Schedule) newItem(t *Timeline, scheduled *Event) item {
	made := item{
		ID:        s.Item,
		IssuedAt:  s.IssuedAt.UnixNano(),
		Unstamped: s.Unstamped,
		Arrival:   t.Arrivals + 1,
		Delay:     scheduled.DueAt.Sub(scheduled.IssuedAt),
		MaxWait:   s.MaxWait,
		Size:      len(s.Payload),
	}
	if rank := t.rankOf(scheduled); !rank.IsZero() {
		made.Rank = rank.UnixNano()
	}
	if s.hasOwnID() {
		made.Request = hashText(s.ID)
	}
	return made
}

// repeats reports whether the item comes from a schedule that has already gone into the old one.
func (it item) repeats(old item) bool {
	sameStamp := !it.Unstamped && (it.IssuedAt == old.IssuedAt || slices.Contains(old.Earlier, it.IssuedAt))
	return sameStamp || it.Request != "" && it.Request == old.Request
}

// waitingItem returns the item with this id that has yet to be delivered, and its digest, or else nil.
func (d *decider) waitingItem(id string) (*entry, item) {
	for e := range d.entries {
		if it, ok := e.findItem(id); ok && isWaiting(e) && d.sees(e) {
			return e, it
		}
	}
	return nil, item{}
}

// pastHolderOf returns a digest that no longer waits, and has this item or a later one with its id.
func (d *decider) pastHolderOf(added item) *entry {
	holds := func(e *entry) bool {
		old, ok := e.findItem(added.ID)
		return ok && !isWaiting(e) && d.sees(e) && (added.repeats(old) || added.rank() < old.rank())
	}
	// An item that was delivered must never be called cancelled.
	started := d.Timeline.first(func(e *entry) bool { return e.hasStarted() && holds(e) })
	return cmp.Or(started, d.Timeline.first(holds))
}

// openDigest returns the digest that takes new items, or nil.
func (d *decider) openDigest() *entry {
	isOpen := func(e *entry) bool { return e.Digest != nil && !e.Digest.Full && isWaiting(e) && d.sees(e) }
	return d.Timeline.latest(isOpen)
}

// alone returns the action that the item would make on its own. It is due no sooner than the digest that it would join.
func (s Schedule) alone(added item, target *entry) *entry {
	alone := &entry{ID: s.ID, Terms: s.Terms, Mode: s.Mode, DueAt: s.opening(added.dueAt())}
	alone.takeStampOf(added)
	if target != nil {
		alone.DueAt = later(alone.DueAt, target.DueAt)
	}
	return alone
}

// overrides reports whether a cancel or a later replace got there before an item.
func (t *Timeline) overrides(alone *entry, added item) bool {
	replacement := t.first(func(e *entry) bool { return e.replaces() && e.supersedes(alone) })
	return replacement != nil || t.nullifier(alone) != nil || t.isWithdrawn(alone, added)
}

// checkLabels keeps the labels of a digest true of all its items.
// A cancel-all or an erase-all would otherwise miss some, or take others along.
func (s Schedule) checkLabels(target *entry) error {
	switch {
	case target == nil:
		return nil
	case s.Tenant != target.Tenant:
		return input.Refuse("tenant", "differs from that of the waiting digest; give all its items the same one")
	case !sameTags(s.Tags, target.Tags):
		return input.Refuse("tags", "differ from those of the waiting digest; give all its items the same ones")
	}
	return nil
}

func sameTags(a, b Tags) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.List())), slices.Sorted(slices.Values(b.List())))
}

// addItem puts the item into the target, or else into the next digest, and returns the one that has it.
func (s Schedule) addItem(d *decider, target *entry, added item, event Event) *entry {
	// A larger payload may no longer fit where its item is, and then not in the open digest either.
	for target != nil && !fits(target, added) {
		if old, ok := target.findItem(added.ID); ok {
			cause := Event{Stamp: Stamp{IssuedAt: d.now}, Item: old.ID, Reason: reasonReplaced}
			d.withdraw(target, []int{old.Arrival}, cause)
		}
		d.closeDigest(target)
		if d.broken != nil {
			return nil
		}
		if target = d.openDigest(); s.checkLabels(target) != nil {
			target = nil
		}
	}
	event.Digest = &digestChange{Added: []item{added}}
	if target == nil {
		event.ActionID = d.Timeline.unusedID(event.ActionID)
		event.DueAt = d.Timeline.freeInstant(d.Timeline.fireTimeOf(event.Digest.Added), nil)
	} else {
		event.Type, event.ActionID, event.Mode = action.TaskDebounced, target.ID, ""
		event.DueAt = d.Timeline.fireTimeWith(target, withItem(target.items(), added))
	}
	d.emit(event)
	target = d.Timeline.find(event.ActionID)
	if target != nil && len(target.items()) >= cmp.Or(target.MaxItems, DefaultMaxItems) {
		d.closeDigest(target)
	}
	return target
}

// fits lets a lone item pass, as a codec may have made it larger than the limit.
func fits(e *entry, added item) bool {
	items := withItem(e.items(), added)
	return len(items) == 1 || listBytes(items) <= input.MaxPayloadBytes
}

// closeDigest makes a digest full, and due at once.
func (d *decider) closeDigest(e *entry) {
	if e.Digest.Full {
		return
	}
	d.emit(Event{
		Type:     action.TaskRescheduled,
		ActionID: e.ID,
		DueAt:    d.Timeline.freeInstant(sooner(e.askedAt(), d.now), e),
		Reason:   reasonFull,
		Digest:   &digestChange{Full: true},
	})
}

// unusedID is for a caller who gives several items one id, which an earlier digest may have taken.
func (t *Timeline) unusedID(id string) string {
	for t.find(id) != nil {
		id = hashText(id)
	}
	return id
}

func (t *Timeline) checkRoomForItems() error {
	if t.itemBytes(func(e *entry) bool { return !e.State.Settled() }) <= maxUnsettledItemBytes {
		return nil
	}
	return input.Refuse("key", "already has as many items in unsettled digests as it can hold; let some of those run")
}

func (t *Timeline) itemBytes(match func(*entry) bool) int {
	bytes := 0
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Digest != nil && match(e) {
			bytes += stateBytes(e.items())
		}
	}
	return bytes
}
