package cleaner

import (
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
)

const (
	shortestPoll = 250 * time.Millisecond
	// longestStay is how long after the retention a record is cut even if that does not pay.
	longestStay = 60 * 24 * time.Hour
	// settledWeight makes the cleaner wait, rather than copy an action whose retention is already running.
	settledWeight = 8
	// pressedRatio is how many bytes may be copied for each that is freed, when storage is nearly full.
	pressedRatio = 32
	// resurveyPerByte spaces the looks at records that did not pay, so that they take about a twentieth of a core.
	resurveyPerByte = 3 * time.Microsecond
	maxHalvings     = 4
	// A new cleaner's first stretch has firstStretchRecords, and each has twice as many as the last, up to the bound in bytes.
	// So a process gets somewhere even if it never lives for more than a few seconds.
	firstStretchRecords = 500
	// spareShare divides the storage limit to give what carries may take before their originals are dropped.
	spareShare = 16
	// leastSpareShare gives what they may take however little is free.
	leastSpareShare = 128
)

func pollInterval(retention time.Duration) time.Duration {
	return min(max(retention/8, shortestPoll), time.Minute)
}

// margin is how much older than the retention a record must be to be cut, for processes whose clocks differ.
func margin(retention time.Duration) time.Duration {
	return min(max(retention/4, time.Second), time.Minute)
}

// batchDelay is how long a stretch smaller than a block waits to grow, as each cut has the broker write its index.
func batchDelay(retention time.Duration) time.Duration { return retention / 8 }

// resurveyDelay is how long the findings of a survey of this many bytes stand.
func resurveyDelay(retention time.Duration, bytes int64) time.Duration {
	return max(retention/64, time.Duration(bytes)*resurveyPerByte)
}

// tally weighs what cutting a stretch from the head would copy against what it would drop.
type tally struct{ bytes, copied, settled int64 }

func (t tally) plus(other tally) tally {
	return tally{bytes: t.bytes + other.bytes, copied: t.copied + other.copied, settled: t.settled + other.settled}
}

func (t tally) minus(other tally) tally {
	return tally{bytes: t.bytes - other.bytes, copied: t.copied - other.copied, settled: t.settled - other.settled}
}

// pays reports whether the log would shrink by at least as much as is copied.
func (t tally) pays(nearlyFull bool) bool {
	freed := t.bytes - t.copied
	if nearlyFull {
		return freed > 0 && t.copied <= pressedRatio*freed
	}
	return t.copied+(settledWeight-1)*t.settled <= freed
}

// limits is what the broker's storage allows one shard's cleaner.
type limits struct {
	nearlyFull bool
	// stretchBytes bounds one step, and so the cleaner's memory. spareBytes bounds the copies that wait for a purge.
	stretchBytes, spareBytes int64
}

func newLimits(storage broker.Survey, shards, replicas int) limits {
	if storage.Limit == 0 {
		return limits{stretchBytes: eventlog.BlockBytes, spareBytes: 1<<63 - 1}
	}
	limit := storage.Limit / int64(replicas)
	// Half of what is free stays for cancels.
	spare := max(min(limit/spareShare, storage.RoomFor[broker.ForEnding]/2), limit/leastSpareShare) / int64(shards)
	return limits{nearlyFull: storage.Room < limit/spareShare, stretchBytes: min(spare/2, eventlog.BlockBytes), spareBytes: spare}
}
