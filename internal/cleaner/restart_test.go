package cleaner_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// A cleaner stores nothing as it stops, so the end of its context stands for a kill.
func TestACleanerThatNeverLivesForAWholeSurveyStillCuts(t *testing.T) {
	const far, readsPerLife, lives = 1500, 700, 12
	p := newProcess(t, embedded.Config{})
	items := make([]scheduler.Item[string], far)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: fmt.Sprint("far ", i), Payload: "far", When: scheduler.After(year)}
	}
	testkit.Must(p.kind.ScheduleMany(t.Context(), items))(t)
	p.addGarbage(4 << 20)
	end := p.state().LastSeq
	p.pass(2 * retention)

	for life := 0; p.floor() <= end; life++ {
		if life == lives {
			t.Fatalf("after %d lives the floor is at %d of %d", lives, p.floor(), end)
		}
		ctx, kill := context.WithCancel(t.Context())
		var reads atomic.Int64
		mortal := p.open(intercepted{p.js, func(msg *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
			if reads.Add(1) == readsPerLife {
				kill()
			}
			return msg
		}}, scheduler.Config{}, time.Millisecond)
		stop := testkit.Run(t, func(context.Context) error { return mortal.Run(ctx) })
		testkit.Eventually(t, "the cleaner dies or is done", func() bool { return ctx.Err() != nil || p.floor() > end })
		kill()
		stop()
	}
	for _, item := range items {
		if last := testkit.Must(p.log.Last(t.Context(), "k", item.Key))(t); last.Seq <= end {
			t.Fatalf("%s was not carried", item.Key)
		}
	}
}

func TestCleanersThatEachDieSoonAfterACutStillPurge(t *testing.T) {
	p := newProcess(t, embedded.Config{})
	testkit.Eventually(t, "the log is purged", func() bool {
		p.addGarbage(1 << 10)
		end := p.state().LastSeq
		p.pass(2 * retention)
		defer p.open(p.js, scheduler.Config{}, time.Second).run()()
		testkit.Eventually(t, "the floor is raised", func() bool { return p.floor() > end })
		return p.state().FirstSeq > 1
	})
}
