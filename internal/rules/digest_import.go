package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/internal/input"
)

// ImportedItem is an item of an exported digest.
type ImportedItem struct {
	ID              string
	IssuedAt, DueAt time.Time
	// FirstIssuedAt is the stamp of the first schedule that it has replaced, if any.
	FirstIssuedAt time.Time
	// Size is that of its part of the schedule's payload, which has the items' stored payloads end to end.
	Size int
}

func (t Timeline) exportItems(e *entry) []ImportedItem {
	var exported []ImportedItem
	for _, it := range e.items() {
		one := ImportedItem{ID: it.ID, IssuedAt: fromNanos(it.rank()), DueAt: it.dueAt()}
		if earlier := t.earlierStamps(it); len(earlier) > 0 {
			one.FirstIssuedAt = fromNanos(earlier[0])
		}
		exported = append(exported, one)
	}
	return exported
}

func (im *Import) validateItems() error {
	if len(im.Items) == 0 || len(im.Items) > mostItems {
		return input.Refuse("items", "must be 1 to %d for a digest, not %d", mostItems, len(im.Items))
	}
	isOdd := func(at time.Time) bool { return at.Unix() < 0 || !fromNanos(at.UnixNano()).Equal(at) }
	for i, it := range im.Items {
		if err := input.ValidateItem(it.ID); err != nil {
			return err
		}
		if slices.ContainsFunc(im.Items[:i], func(other ImportedItem) bool { return other.ID == it.ID }) {
			return input.Refuse("items", "has %q twice", it.ID)
		}
		if isOdd(it.IssuedAt) || isOdd(it.DueAt) || isOdd(orElse(it.FirstIssuedAt, it.IssuedAt)) {
			return input.Refuse("items", "has a time for %q that no export gives", it.ID)
		}
	}
	return nil
}

// importedAt returns the time that an import asks for. A digest steps aside from a waiting action, as neither may go.
func (s Schedule) importedAt(t *Timeline) time.Time {
	asked := s.When.From(s.IssuedAt)
	if len(s.Import.Items) == 0 {
		return asked
	}
	return t.freeInstant(asked, nil)
}

// importItems adds them to the event that makes an imported digest.
func (s Schedule) importItems(t *Timeline, scheduled *Event) {
	if len(s.Import.Items) == 0 {
		return
	}
	scheduled.Digest = &digestChange{Full: s.Import.Full || len(s.Import.Items) == mostItems}
	offset := 0
	for i, imported := range s.Import.Items {
		it := item{
			ID:       imported.ID,
			IssuedAt: imported.IssuedAt.UnixNano(),
			Arrival:  t.Arrivals + 1 + i,
			Delay:    imported.DueAt.Sub(imported.IssuedAt),
			MaxWait:  s.MaxWait,
			Offset:   offset,
			Size:     imported.Size,
		}
		if !imported.FirstIssuedAt.IsZero() {
			it.Earlier = []int64{imported.FirstIssuedAt.UnixNano()}
		}
		scheduled.Digest.Added = append(scheduled.Digest.Added, it)
		offset += it.Size
	}
}

// withdrawImported takes out the items whose cancels have arrived before their import.
func (d *decider) withdrawImported(made *entry) {
	var arrivals []int
	for _, it := range made.items() {
		if d.Timeline.overrides(made.withOnly(it), it) {
			arrivals = append(arrivals, it.Arrival)
		}
	}
	// If the whole digest is overridden, the rules of any action say by what.
	if d.Timeline.nullifier(made) == nil {
		d.withdraw(made, arrivals, Event{Stamp: Stamp{IssuedAt: d.now}})
	}
}
