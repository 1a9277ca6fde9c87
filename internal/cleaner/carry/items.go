package carry

import (
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

// itemsOf returns the one carry that moves all the items which a digest has in the old records.
// It reports false if there are none.
func (old OldRecords) itemsOf(last eventlog.Record, id string) (rules.Carry, bool) {
	carry := rules.Carry{ID: id, Part: rules.PartItems}
	for _, pointer := range last.Timeline.ItemPointers(id) {
		holder := old.at(pointer.Seq)
		if holder == nil {
			continue
		}
		if stored, ok := pointer.In(holder.Data); ok {
			carry.Items = append(carry.Items, pointer.Arrival)
			carry.Data = append(carry.Data, stored...)
		}
	}
	return carry, len(carry.Items) > 0
}
