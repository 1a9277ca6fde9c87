package projections

import (
	"slices"
	"time"
)

const (
	judgedEndings = 20
	// keptEndings leaves enough to judge after some keys are erased.
	keptEndings = 64
)

type ending struct {
	key    keyHash
	at     time.Time
	failed bool
}

// latestEndings has how a kind's latest attempts ended, newest first. They count however old they are, as
// retries may be hours apart. They leave when their records leave the log, so that a rebuild agrees.
type latestEndings []ending

func (es *latestEndings) add(e ending) {
	// Of those that end at one instant, the successes count as the newer.
	i := slices.IndexFunc(*es, func(old ending) bool { return old.at.Before(e.at) || old.at.Equal(e.at) && old.failed })
	if i < 0 {
		i = len(*es)
	}
	*es = slices.Insert(*es, i, e)
	*es = (*es)[:min(len(*es), keptEndings)]
}

func (es *latestEndings) erase(key keyHash) {
	*es = slices.DeleteFunc(*es, func(e ending) bool { return e.key == key })
}

func (es *latestEndings) expire(horizon time.Time) {
	for n := len(*es); n > 0 && (*es)[n-1].at.Before(horizon); n-- {
		*es = (*es)[:n-1]
	}
}

func (es latestEndings) mostlyFailed() bool {
	judged, failed := es[:min(len(es), judgedEndings)], 0
	for _, e := range judged {
		if e.failed {
			failed++
		}
	}
	return 2*failed > len(judged)
}
