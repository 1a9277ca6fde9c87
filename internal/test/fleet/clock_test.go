package fleet

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	skew = 5 * time.Minute
	// leeway is what a correction may be out by on a busy machine, and far less than the skew.
	leeway = 5 * time.Second
)

// machine is a wall clock that can be set wrong.
type machine struct{ offset atomic.Int64 }

func newMachine(offset time.Duration) *machine {
	m := &machine{}
	m.set(offset)
	return m
}

func (m *machine) set(offset time.Duration) { m.offset.Store(int64(offset)) }
func (m *machine) now() time.Time           { return time.Now().Add(time.Duration(m.offset.Load())) }
func (m *machine) clock() *clock.System     { return clock.NewSystem(m.now) }

func generousNow() time.Time { return time.Now().Add(leeway) }

// scheduleTruly checks that the delay counts from the true time.
func (p *process) scheduleTruly(key string, delay time.Duration) action.Action {
	p.t.Helper()
	before := time.Now()
	made := p.schedule(key, scheduler.After(delay))
	if stamp := made.DueAt.Add(-delay); stamp.Before(before.Add(-leeway)) || stamp.After(generousNow()) {
		p.t.Fatalf("the delay of %s counts from %s away", key, stamp.Sub(before))
	}
	return made
}

func TestAWrongClockIsCorrectedToTheBrokers(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{-skew, skew} {
		for when, atStart := range map[string]time.Duration{"at the start": offset, "after a jump": 0} {
			t.Run(fmt.Sprint("a caller's by ", offset, " ", when), func(t *testing.T) {
				t.Parallel()
				js, wrong, runs := newBroker(t), newMachine(atStart), newTally(t, time.Now)
				open(t, js, realTime(), scheduler.Config{}).work(runs.handle)
				caller := open(t, js, wrong.clock(), scheduler.Config{})
				wrong.set(offset)
				caller.await(caller.scheduleTruly("key", 300*time.Millisecond))
				runs.wantOnce("key")
				equal(t, "whether the correction was logged", caller.log.has("clock is corrected"), true)
			})
			t.Run(fmt.Sprint("a worker's by ", offset, " ", when), func(t *testing.T) {
				t.Parallel()
				js, wrong, runs := newBroker(t), newMachine(atStart), newTally(t, generousNow)
				worker, caller := open(t, js, wrong.clock(), scheduler.Config{}), open(t, js, realTime(), scheduler.Config{})
				worker.work(runs.handle)
				caller.schedule("later", scheduler.After(skew-time.Minute))
				worker.settle()
				soon := caller.schedule("soon", scheduler.After(300*time.Millisecond))
				wrong.set(offset)
				caller.await(soon)
				testkit.Eventually(t, "the correction is logged", func() bool { return worker.log.has("clock is corrected") })
				worker.settle()
				runs.wantOnce("soon")
			})
		}
	}
}

func TestAWrongClockIsCorrectedOverASlowLink(t *testing.T) {
	t.Parallel()
	js, proxy := connectByProxy(t, startNode(t, &server.Options{JetStream: true}))
	wrong := newMachine(0)
	p := open(t, js, wrong.clock(), scheduler.Config{Shards: 16})
	proxy.Delay(300 * time.Millisecond)
	wrong.set(-skew)
	p.scheduleTruly("key", time.Minute)
}

func TestACommandWaitsForTheBrokerToJudgeAJump(t *testing.T) {
	t.Parallel()
	js, proxy := connectByProxy(t, startNode(t, &server.Options{JetStream: true}))
	wrong := newMachine(0)
	p := open(t, js, wrong.clock(), scheduler.Config{Shards: 1})
	proxy.SwallowAnswers()
	wrong.set(-skew)
	defer time.AfterFunc(retry.Patience+time.Second/2, proxy.Heal).Stop()
	p.scheduleTruly("key", time.Minute)
}

func TestAJumpAtAnyMomentOfASurveyIsNotBelieved(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	// The jump comes with the nth reading of the clock, for every reading that a survey makes.
	for n := int64(1); ; n++ {
		var countdown atomic.Int64
		wrong := newMachine(0)
		p := open(t, js, clock.NewSystem(func() time.Time {
			if countdown.Add(-1) == 0 {
				wrong.set(skew)
			}
			return wrong.now()
		}), scheduler.Config{})
		countdown.Store(n)
		testkit.Check(t, p.Health(t.Context()))
		if countdown.Load() > 0 {
			equal(t, "whether the survey read the clock", n > 1, true)
			return
		}
		if ahead := time.Until(p.Now()); ahead > leeway {
			t.Fatalf("after a jump at reading %d the clock is %s ahead", n, ahead)
		}
	}
}
