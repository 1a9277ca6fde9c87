package wire

import (
	"time"

	"github.com/unless/unless/internal/rules"
)

// PendingItem is an item of an exported digest. Its payload is at the same index in the digest's.
type PendingItem struct {
	Item          string    `json:"item"`
	IssuedAt      time.Time `json:"issued_at"`
	FirstIssuedAt time.Time `json:"first_issued_at,omitzero"`
	DueAt         time.Time `json:"due_at"`
}

func pendingItems(items []rules.ImportedItem) []PendingItem {
	var pending []PendingItem
	for _, it := range items {
		pending = append(pending,
			PendingItem{Item: it.ID, IssuedAt: it.IssuedAt, FirstIssuedAt: it.FirstIssuedAt, DueAt: it.DueAt})
	}
	return pending
}

func importedItems(pending []PendingItem) []rules.ImportedItem {
	var items []rules.ImportedItem
	for _, it := range pending {
		items = append(items,
			rules.ImportedItem{ID: it.Item, IssuedAt: it.IssuedAt, FirstIssuedAt: it.FirstIssuedAt, DueAt: it.DueAt})
	}
	return items
}

// maxItemsOr returns the request's max_items, or the default if it has none.
func (r ScheduleRequest) maxItemsOr(absent int) int {
	if r.MaxItems == nil {
		return absent
	}
	return *r.MaxItems
}

// checkMaxItems refuses 0, which the rules would take for the default.
func (r ScheduleRequest) checkMaxItems() error {
	if r.maxItemsOr(1) == 0 {
		return rules.RefuseMaxItems(0)
	}
	return nil
}
