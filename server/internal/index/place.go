package index

import (
	"strconv"
	"strings"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
)

// The parts of a place below the sequence, from the highest bits down.
const (
	twinBits  = 2
	slotBits  = 8
	shardBits = 6
)

// placeOf identifies an action's row. It comes from the record that scheduled the action. One record may schedule
// several, which their slots tell apart. Occurrences of two series may be twins with one slot, and then count in order.
func placeOf(record eventstore.Record, id string) int64 {
	own, _ := record.Action(id)
	seq, slot := record.ScheduledSeq(id), slotOf(own)
	var twins int64
	for _, other := range record.Actions {
		if other.ID == id || slot == 0 {
			break
		}
		if slotOf(other) == slot && record.ScheduledSeq(other.ID) == seq {
			twins++
		}
	}
	place := int64(seq)
	place = place<<twinBits | twins
	place = place<<slotBits | slot
	return place<<shardBits | int64(record.Shard)
}

// slotOf is a step's number, and 0 for any other action that is no occurrence, as a record schedules only one such.
// An occurrence's slot comes from its number, and no record makes more occurrences than there are slots.
func slotOf(a action.Action) int64 {
	if a.SeriesID == "" {
		return int64(a.Step)
	}
	digits := strings.Trim(strings.TrimPrefix(a.ID, a.SeriesID), "-+")
	number, _ := strconv.ParseInt(digits, 10, 64) // Any other id has the first slot.
	return 1 + number%(1<<slotBits-1)
}
