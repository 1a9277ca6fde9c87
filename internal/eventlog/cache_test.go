package eventlog

import (
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

func TestOnlyABulkLoadOfFarActionsLeavesTheCacheToOthers(t *testing.T) {
	const room = 100 * cachedOverhead
	for _, test := range []struct {
		name      string
		ahead     time.Duration
		inBulk    bool
		pushesOut bool
	}{
		{"far, in bulk", time.Hour, true, false},
		{"due soon, in bulk", time.Second, true, true},
		{"far, one at a time", time.Hour, false, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCache(room)
			put := func(name string, ahead time.Duration, inBulk bool) {
				record := &Record{}
				record.At = time.Now()
				record.wakes = hint.NewWakes(record.At.Add(ahead), time.Time{})
				c.put(name, record, nil, rests(record, inBulk))
			}
			put("first", time.Second, false)
			for n := range 200 {
				put(strconv.Itoa(n), test.ahead, test.inBulk)
			}
			if _, kept := c.peek("first"); kept == test.pushesOut {
				t.Errorf("the first record is still cached: %t", kept)
			}
		})
	}
}
