package endings

import (
	"maps"
	"time"
)

const seconds = Minutes * 60

// backlog has how one kind's backlog has changed. Changes may be noted in any order, as the shards are read.
type backlog struct {
	// before sums up the changes that are older than the hour, and changes has the others by their second since 1970.
	before  int
	changes map[int64]int
}

// MoveBacklog notes that a kind's backlog grew or shrank at a time.
func (h *Hour) MoveBacklog(kind string, at time.Time, by int, now time.Time) {
	first := FirstMinute(now).Unix()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.backlogsFrom < first {
		h.foldBacklogs(first)
	}
	b := h.backlogs[kind]
	if b == nil {
		b = &backlog{changes: make(map[int64]int)}
		h.backlogs[kind] = b
	}
	// The backlog is measured as each second begins, so a change shows at the next.
	second := at.Add(time.Second - 1).Unix()
	if second < first {
		b.before += by
		return
	}
	b.changes[second] += by
	if b.changes[second] == 0 {
		delete(b.changes, second)
	}
}

func (h *Hour) foldBacklogs(first int64) {
	h.backlogsFrom = first
	if h.backlogs == nil {
		h.backlogs = make(map[string]*backlog)
	}
	maps.DeleteFunc(h.backlogs, func(_ string, b *backlog) bool {
		for second, by := range b.changes {
			if second < first {
				b.before += by
				delete(b.changes, second)
			}
		}
		return b.before == 0 && len(b.changes) == 0
	})
}

// PeakBacklogs returns the most that the wanted kinds had overdue together in each minute, oldest first.
func (h *Hour) PeakBacklogs(now time.Time, wanted func(kind string) bool) (peaks [Minutes]int) {
	first := FirstMinute(now).Unix()
	var changes [seconds]int
	h.mu.Lock()
	defer h.mu.Unlock()
	for kind, b := range h.backlogs {
		if !wanted(kind) {
			continue
		}
		changes[0] += b.before
		for second, by := range b.changes {
			changes[min(max(second-first, 0), seconds-1)] += by
		}
	}
	overdue := 0
	for second, by := range changes {
		overdue += by
		peaks[second/60] = max(peaks[second/60], overdue)
	}
	return peaks
}
