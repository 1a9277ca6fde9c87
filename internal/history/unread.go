package history

import (
	"slices"
	"strconv"
	"strings"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

// maxStretches bounds a position. Beyond it the two oldest are joined, which may repeat events and loses none.
const maxStretches = 8

// unread has the stretches of a shard that were cut before a reader got to them. The reader must still get the events
// that the cleaner carried out of those, and does so with the first record that it reads of each key.
type unread struct {
	// bounds has the first and last sequence of each stretch, in order.
	bounds []uint64
	// until is where the log ended when the last stretch was skipped. Every carry out of
	// that stretch was written by then, so a reader that is past it has missed nothing.
	until uint64
	// skipped says that a release before format 3 passed over records that were too new for it. It added
	// two numbers to the text, each after an underscore. Such a reader must read the log again.
	skipped bool
	// text is all of that, as in [eventlog.Position.Unread].
	text string
}

func parseUnread(text string) (u unread, err error) {
	cut, skipped, hasSkipped := strings.Cut(text, "_")
	ok := true
	if cut != "" {
		numbers := parseNumbers(cut, "~")
		last := len(numbers) - 1
		if ok = last >= 2 && last%2 == 0 && last <= 2*maxStretches; ok {
			u.bounds, u.until = numbers[:last], numbers[last]
		}
	}
	if hasSkipped {
		numbers := parseNumbers(skipped, "_")
		ok = ok && len(numbers) == 2 && slices.Min(numbers) > 0
		u.skipped = true
	}
	if !ok {
		return unread{}, input.Refuse("position", "has a damaged list of unread records: %.40q", text)
	}
	u.text = text
	return u, nil
}

// OwedUntil returns the last sequence at which a tail from this position may get events that were carried
// out of records which it never read. It is 0 if there are none.
func OwedUntil(at eventlog.Position) uint64 {
	unread, _ := parseUnread(at.Unread) // A tail refuses a position that is damaged.
	return unread.until
}

// parseNumbers returns nil if any part is no number.
func parseNumbers(text, separator string) (numbers []uint64) {
	for part := range strings.SplitSeq(text, separator) {
		number, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return nil
		}
		numbers = append(numbers, number)
	}
	return numbers
}

func (u *unread) updateText() {
	u.text = ""
	for _, seq := range u.bounds {
		u.text += strconv.FormatUint(seq, 10) + "~"
	}
	if len(u.bounds) > 0 {
		u.text += strconv.FormatUint(u.until, 10)
	}
}

func (u *unread) add(first, last, end uint64) {
	if n := len(u.bounds); n > 0 && u.bounds[n-1]+1 >= first {
		u.bounds[n-1] = max(u.bounds[n-1], last)
	} else {
		u.bounds = append(u.bounds, first, last)
	}
	if len(u.bounds) > 2*maxStretches {
		u.bounds = slices.Delete(u.bounds, 1, 3)
	}
	u.until = end
	u.updateText()
}

// reach forgets the stretches once no record that is still to come can have been carried out of them.
func (u *unread) reach(seq uint64) {
	if seq > u.until {
		*u = unread{}
	}
}

func (u *unread) has(seq uint64) bool {
	for stretch := range slices.Chunk(u.bounds, 2) {
		if stretch[0] <= seq && seq <= stretch[1] {
			return true
		}
	}
	return false
}
