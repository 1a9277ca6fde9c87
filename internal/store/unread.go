package store

import (
	"slices"
	"strconv"
	"strings"

	"github.com/unless/unless/internal/rules"
)

// maxStretches bounds a position. Beyond it the two oldest are joined, which may repeat events and loses none.
const maxStretches = 8

// unread has the stretches of a shard that were cut before a reader got to them. The reader is
// owed what the cleaner carried out of those, and gets it with the first record that it reads of each key.
type unread struct {
	// bounds has the first and last sequence of each stretch, in order.
	bounds []uint64
	// until is where the log ended when the last stretch was skipped. Every carry out of
	// that stretch was written by then, so a reader that is past it is owed nothing.
	until uint64
	// text is the bounds and then until, as in [Position.Unread].
	text string
}

func parseUnread(text string) (u unread, err error) {
	if text == "" {
		return u, nil
	}
	for part := range strings.SplitSeq(text, "~") {
		var seq uint64
		if seq, err = strconv.ParseUint(part, 10, 64); err != nil {
			break
		}
		u.bounds = append(u.bounds, seq)
	}
	last := len(u.bounds) - 1
	if err != nil || last < 2 || last%2 != 0 || last > 2*maxStretches {
		return unread{}, rules.Refuse("position", "has a damaged list of unread records: %.40q", text)
	}
	return unread{bounds: u.bounds[:last], until: u.bounds[last], text: text}, nil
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
	u.until, u.text = end, ""
	for _, seq := range u.bounds {
		u.text += strconv.FormatUint(seq, 10) + "~"
	}
	u.text += strconv.FormatUint(end, 10)
}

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
