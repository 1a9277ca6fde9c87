//go:build power && linux

package power

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/action"
)

const (
	year = 365 * 24 * time.Hour
	// soon is the furthest that a near action is ahead.
	soon = 100 * time.Millisecond
	// readAgain spaces the reads of a caller that waits for an action's end.
	readAgain = 25 * time.Millisecond
	// several is how many near actions a caller has at a time.
	several = 4
	// longestWait is the furthest that an action is ahead, if it is to run. Such a timer passes through TIMERS.
	longestWait = 12 * time.Second
	// bulkyPadding fills the logs' blocks.
	bulkyPadding = 200 << 10
	tenants      = 5
)

// lane is a number of callers, each of which plays one story again and again.
type lane struct {
	name    string
	callers int
	// rest is the longest pause before each story. It leaves the cleaner and the handlers their share of the machine.
	rest time.Duration
	play func(c *caller, key string)
}

var lanesWithoutErases = []lane{
	{"near", 16, 60 * time.Millisecond, (*caller).runSeveral},
	{"raced", 12, 20 * time.Millisecond, (*caller).raceCancel},
	{"cancelled", 8, 100 * time.Millisecond, (*caller).cancelLater},
	{"later", 2, 80 * time.Millisecond, (*caller).leaveForLater},
	{"far", 1, 80 * time.Millisecond, (*caller).leaveForYears},
	{"bulky", 1, 100 * time.Millisecond, (*caller).cancelBulky},
}

var everydayLanes = slices.Concat(lanesWithoutErases, []lane{
	{"erased", 2, 400 * time.Millisecond, (*caller).erase},
	{"old", 1, 400 * time.Millisecond, (*caller).endOld},
})

var (
	blockFillingLane = lane{"filler", 2, 20 * time.Millisecond, (*caller).cancelBulky}
	metadataLane     = lane{"metadata", 1, 20 * time.Millisecond, (*caller).rewriteMetadata}
)

// load is the callers of one process. They end with it.
type load struct {
	process *process
	// life tells this process's keys from those of the others.
	life   int
	random *rand.Rand
	// old has far actions of earlier lives, most of which the cleaner has carried.
	old []string
	// lull has the callers end after the stories that they have begun.
	lull    atomic.Bool
	callers sync.WaitGroup
}

func (l *load) start(lanes ...lane) {
	for _, lane := range lanes {
		for number := range lane.callers {
			c := l.newCaller()
			l.callers.Go(func() {
				for story := 0; c.pause(c.upTo(lane.rest)) && !l.lull.Load(); story++ {
					lane.play(c, fmt.Sprintf("%s-%d-%d-%d", lane.name, l.life, number, story))
				}
			})
		}
	}
}

func (l *load) newCaller() *caller {
	return &caller{process: l.process, random: rand.New(rand.NewPCG(l.random.Uint64(), 0)), old: l.old}
}

type caller struct {
	*process
	random *rand.Rand
	old    []string
}

func (c *caller) upTo(d time.Duration) time.Duration { return time.Duration(c.random.Int64N(int64(d))) }

func (c *caller) tossCoin() bool { return c.random.IntN(2) == 0 }

func (c *caller) nearTime() time.Time { return time.Now().Add(c.upTo(soon)) }

// laterTime is a whole second, so that the queue can empty between two of them.
func (c *caller) laterTime() time.Time {
	return time.Now().Add(c.upTo(longestWait)).Truncate(time.Second)
}

// schedule gives half of the actions a tenant. It reports whether the action was scheduled.
func (c *caller) schedule(key string, dueAt time.Time, padding int) bool {
	o := order{Verb: verbSchedule, Key: key, DueAt: dueAt, Padding: padding}
	if c.tossCoin() {
		o.Tenant = fmt.Sprint("tenant-", c.random.IntN(tenants))
	}
	a, _ := c.ask(o)
	return a.Outcome == action.Scheduled
}

func (c *caller) leaveForLater(key string) { c.schedule(key, c.laterTime(), 0) }
func (c *caller) leaveForYears(key string) { c.schedule(key, time.Now().Add(year+c.upTo(10*year)), 0) }

// runSeveral waits for its actions, so that a slow machine gets less load and no endless backlog.
func (c *caller) runSeveral(prefix string) {
	var keys []string
	for number := range several {
		key := fmt.Sprint(prefix, "-", number)
		if c.schedule(key, c.nearTime(), 0) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		c.awaitEnd(key)
	}
}

// awaitEnd reads until the action has ended, which is how a completion is acknowledged.
func (c *caller) awaitEnd(key string) {
	for {
		a, _ := c.ask(order{Verb: verbRead, Key: key})
		if !a.State.Live() || !c.pause(readAgain) {
			return
		}
	}
}

func (c *caller) raceCancel(key string) {
	dueAt := c.nearTime()
	if c.schedule(key, dueAt, 0) && c.pause(time.Until(dueAt)-c.upTo(20*time.Millisecond)) {
		c.ask(order{Verb: verbCancel, Key: key})
	}
}

func (c *caller) cancelLater(key string) { c.scheduleAndCancel(key, 0) }
func (c *caller) cancelBulky(key string) { c.scheduleAndCancel(key, bulkyPadding) }

func (c *caller) scheduleAndCancel(key string, padding int) {
	if c.schedule(key, c.laterTime(), padding) {
		c.ask(order{Verb: verbCancel, Key: key})
	}
}

// erase finds its action waiting or completed.
func (c *caller) erase(key string) {
	if c.tossCoin() {
		c.schedule(key, c.nearTime(), 0)
		c.awaitEnd(key)
	} else {
		c.leaveForLater(key)
	}
	if c.pause(c.upTo(soon)) {
		c.ask(order{Verb: verbErase, Key: key})
	}
}

func (c *caller) endOld(string) {
	if len(c.old) == 0 {
		return
	}
	o := order{Verb: verbCancel, Key: c.old[c.random.IntN(len(c.old))]}
	if c.tossCoin() {
		o.Verb = verbErase
	}
	c.ask(o)
}

func (c *caller) rewriteMetadata(string) { c.ask(order{Verb: verbRewriteMetadata}) }
