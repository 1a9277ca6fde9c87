// Package endings counts the attempts that completed and failed in each minute of the last hour, and follows the backlog.
// The stats keep these counts, and the server draws its chart from them.
package endings

import (
	"maps"
	"sync"
	"time"
)

// Minutes is how many minutes are kept, the present one included.
const Minutes = 60

// Counts are those of one minute.
type Counts struct{ Completed, Failed int }

// Hour has the counts of every kind. Its zero value is empty, and it is safe for concurrent use.
type Hour struct {
	mu sync.Mutex
	// minutes is keyed by the minute since 1970, and then by the kind.
	minutes map[int64]map[string]Counts
	// backlogs has no change apart that is from before the second backlogsFrom.
	backlogs     map[string]*backlog
	backlogsFrom int64
}

// Holder is a type that embeds a [Handle].
type Holder interface{ hour() *Hour }

// Handle lets a public type keep an [Hour] that only this module can reach.
type Handle struct{ counts Hour }

func (h *Handle) hour() *Hour { return &h.counts }

// Of returns a holder's counts.
func Of(h Holder) *Hour { return h.hour() }

// FirstMinute returns when the oldest minute that is kept begins.
func FirstMinute(now time.Time) time.Time {
	return now.UTC().Truncate(time.Minute).Add(-(Minutes - 1) * time.Minute)
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// Add counts an attempt that ended at a time, unless that is too long before now.
func (h *Hour) Add(kind string, at time.Time, failed bool, now time.Time) {
	minute, first := minuteOf(at), minuteOf(FirstMinute(now))
	if minute < first {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.minutes == nil {
		h.minutes = make(map[int64]map[string]Counts)
	}
	if h.minutes[minute] == nil {
		maps.DeleteFunc(h.minutes, func(old int64, _ map[string]Counts) bool { return old < first })
		h.minutes[minute] = make(map[string]Counts)
	}
	counts := h.minutes[minute][kind]
	if failed {
		counts.Failed++
	} else {
		counts.Completed++
	}
	h.minutes[minute][kind] = counts
}

// Sum adds up the wanted kinds' counts for the minute that has this time.
func (h *Hour) Sum(at time.Time, wanted func(kind string) bool) (sum Counts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for kind, counts := range h.minutes[minuteOf(at)] {
		if wanted(kind) {
			sum.Completed += counts.Completed
			sum.Failed += counts.Failed
		}
	}
	return sum
}

// Clear forgets every count.
func (h *Hour) Clear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.minutes)
	clear(h.backlogs)
}
