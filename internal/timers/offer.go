package timers

import "time"

// busyPerSecond is how many due hints in a second make a shard busy. Below that, READY's syncs
// delay nothing, and READY is preferred because it spreads the work over all processes.
const busyPerSecond = 32

// load tells whether a shard has a steady flow of due hints.
type load struct {
	second        int64
	now, previous int
}

// add counts hints that fell due together, and reports whether the shard is busy.
// A burst counts as few, since READY takes it in large messages.
func (l *load) add(now time.Time, hints int) (busy bool) {
	switch second := now.Unix(); second {
	case l.second:
	case l.second + 1:
		*l = load{second: second, previous: l.now}
	default:
		*l = load{second: second}
	}
	l.now += min(hints, hintsWhenBehind)
	return max(l.now, l.previous) > busyPerSecond
}

// offer gives due timers straight to this process's worker, which saves READY's two syncs for each. It returns those that were not taken.
//
// A timer that is taken is stored nowhere, so it holds the checkpoint back until the worker has settled it.
// If that fails, it returns to the wheel, and goes through READY, which has the delays and reports for a hint that fails.
func (k *shardKeeper) offer(due []timer) (rest []timer) {
	for _, t := range due {
		if t.Upkeep || t.Tenant != 0 || t.returned || !k.offerOne(&t) {
			rest = append(rest, t)
		}
	}
	return rest
}

func (k *shardKeeper) offerOne(t *timer) (taken bool) {
	// The lock keeps the worker from settling the timer before it is listed.
	k.mu.Lock()
	defer k.mu.Unlock()
	taken = k.Offer(t.Hint, func(err error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.offered, t)
		if err != nil {
			t.returned = true
			k.addTimer(*t)
		}
	})
	if taken {
		k.offered[t] = struct{}{}
	}
	return taken
}
