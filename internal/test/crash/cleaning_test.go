package crash

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var seed = flag.Uint64("seed", 1, "chooses the moments of the kills during cleaning")

const (
	waitingEachRound = 60
	waitingSize      = 2000
)

// cleaningMoment takes the steps of a cut in turn.
func cleaningMoment(round int, random *rand.Rand) moment {
	within := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	return []moment{
		{"within the carries", recordSubjects, 1 + random.IntN(waitingEachRound/2), 0},
		{"between the carries and the purge", floorSubject, 1, within(time.Millisecond)},
		{"within the purge", purgeSubject, 1, within(3 * time.Millisecond)},
	}[round%3]
}

// ledger is what a namespace must hold, whatever was done to its cleaner.
type ledger struct {
	// waiting has each key's ScheduledSeq.
	waiting   map[string]uint64
	cancelled []string
	rounds    int
}

// extend cancels some of what waits, which may have been carried by now. It then
// adds waiting actions, and behind them more than a block of garbage.
func (l *ledger) extend(c *client, p *process) {
	c.t.Helper()
	var cancelled []string
	for round := range l.rounds {
		if keys := keysOf(fmt.Sprint("waiting", round), waitingEachRound); l.rounds-round <= 10 {
			cancelled = append(cancelled, keys[3*(l.rounds-round):][:3]...)
		}
	}
	c.cancelAll(cancelled)
	for _, key := range cancelled {
		delete(l.waiting, key)
	}

	keys := keysOf(fmt.Sprint("waiting", l.rounds), waitingEachRound)
	c.scheduleAll(keys, waitingSize, scheduler.After(year))
	for _, key := range keys {
		l.waiting[key] = c.last(key).ScheduledSeq(key)
	}
	cancelled = append(cancelled, c.litter(fmt.Sprint("litter", l.rounds), 40, largePayload)...)
	p.awaitForgotten(cancelled)
	l.cancelled = append(l.cancelled, cancelled...)
	l.rounds++
}

func (l *ledger) check(c *client, p *process) {
	c.t.Helper()
	p.wantForgotten(l.cancelled)
	for key, want := range l.waiting {
		if got := c.wantWaiting(key, payloadOf(key, waitingSize)); got != want {
			c.t.Fatalf("the ScheduledSeq of %s has gone from %d to %d", key, want, got)
		}
	}
}

// wantAllToRun shows that the timers have survived too: a year on, what waits runs, and nothing else does.
func (l *ledger) wantAllToRun(t *testing.T, dir string) {
	t.Helper()
	site := openAhead(t, dir, year+time.Hour)
	runs := site.handle()
	stop := testkit.Run(t, site.s.Run)
	site.awaitRest()
	stop()
	got := runs()
	for _, r := range got {
		if _, waited := l.waiting[r.Key]; !waited || r.Payload != payloadOf(r.Key, waitingSize) {
			t.Errorf("%s ran, with the payload %.40q", r.Key, r.Payload)
		}
	}
	if len(got) != len(l.waiting) {
		t.Errorf("%d actions ran, want %d", len(got), len(l.waiting))
	}
}

func killDuringCleaning(t *testing.T, config nodeConfig, rounds int) {
	config.Dir, config.Retention, config.Idle = t.TempDir(), time.Second, true
	random := rand.New(rand.NewPCG(*seed, uint64(rounds)))
	book := &ledger{waiting: map[string]uint64{}}
	p := start(t, config)
	c := connect(t, p.url)
	for round := range rounds {
		book.extend(c, p)
		m := cleaningMoment(round, random)
		t.Logf("seed %d, round %d: a kill %s, %s after message %d", *seed, round, m.name, m.delay, m.nth)
		killed := c.at(m, p.kill)
		p.run()
		testkit.Receive(t, killed)

		p = start(t, config)
		c = connect(t, p.url)
		book.check(c, p)
	}

	// The cleaner must also get over what the kills have left.
	book.extend(c, p)
	end := c.last(fmt.Sprint("waiting", rounds, "-0")).Seq
	p.run()
	c.awaitCutPast(end)
	book.check(c, p)
	p.kill()
	book.wantAllToRun(t, config.Dir)
}

func TestKillsDuringCleaningReviveAndLoseNothing(t *testing.T) {
	t.Parallel()
	killDuringCleaning(t, nodeConfig{}, 3)
}
