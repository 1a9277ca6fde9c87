package cleaner

import (
	"testing"
	"time"
)

func TestThePaceOutrunsTheWritersAndSkipsTheirPauses(t *testing.T) {
	for name, c := range map[string]struct {
		pace      pace
		gap, want time.Duration
	}{
		"a steady flow":               {pace{}, time.Millisecond, 250 * time.Millisecond},
		"a second reading":            {pace{again: true}, time.Millisecond, 125 * time.Millisecond},
		"a bulk load":                 {pace{}, 4 * time.Microsecond, time.Millisecond},
		"a quiet log":                 {pace{}, time.Hour, 500 * time.Millisecond},
		"a clock that went backwards": {pace{}, -time.Second, 0},
		"storage that is nearly full": {pace{off: true}, time.Millisecond, 0},
	} {
		written := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
		c.pace.written = written
		for range 1000 {
			written = written.Add(c.gap)
			c.pace.add(written)
		}
		if c.pace.offset != c.want {
			t.Errorf("%s: 1,000 records take %s, want %s", name, c.pace.offset, c.want)
		}
	}
}
