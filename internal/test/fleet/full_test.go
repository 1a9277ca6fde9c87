package fleet

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const storageLimit = 1 << 20

// fill schedules in large batches until a whole batch is refused, and returns the keys that were accepted.
func (p *process) fill(prefix string, padding int) (accepted []string) {
	p.t.Helper()
	for batch := range 100 {
		items := make([]scheduler.Item[string], 400)
		for i := range items {
			key := fmt.Sprint(prefix, "-", batch, "-", i)
			items[i] = scheduler.Item[string]{Key: key, Payload: key + strings.Repeat(".", padding), When: scheduler.After(time.Hour)}
		}
		before := len(accepted)
		results, _ := p.jobs.ScheduleMany(p.t.Context(), items)
		for i, result := range results {
			if result.Err == nil {
				accepted = append(accepted, items[i].Key)
				continue
			}
			wantError(p.t, result.Err, "raise the limit or shorten the retention")
			equal(p.t, "whether the refusal is ErrStorageFull", errors.Is(result.Err, scheduler.ErrStorageFull), true)
		}
		if len(accepted) == before {
			return accepted
		}
	}
	p.t.Fatal("schedules are never refused")
	return nil
}

func smallBroker(t *testing.T) jetstream.JetStream {
	return testkit.Broker(t, embedded.Config{MaxBytes: storageLimit}).JetStream()
}

func TestNearlyFullStorageRefusesOnlyNewSchedules(t *testing.T) {
	for name, limited := range map[string]func(*testing.T) jetstream.JetStream{
		"the embedded broker's limit": smallBroker,
		"an account's limit": func(t *testing.T) jetstream.JetStream {
			config := fmt.Sprintf(`jetstream: {}, accounts: {APP: {jetstream: {max_file: %d}, users: [{user: app, password: secret}]}}`, storageLimit)
			return connect(t, nodeFromFile(t, config).ClientURL(), nats.UserInfo("app", "secret"))
		},
		"a stream's limit": func(t *testing.T) jetstream.JetStream {
			js := newBroker(t)
			testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{
				Name: streamName("LOG_0"), Subjects: []string{"unless.default.log.0.>"}, Discard: jetstream.DiscardNew, MaxBytes: storageLimit,
			}))(t)
			return js
		},
	} {
		for _, padding := range []int{0, 8 << 10} {
			t.Run(fmt.Sprint(name, " with payloads of ", padding), func(t *testing.T) {
				js, clk := limited(t), fakeTime()
				p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Retention: day}), newTally(t, clk.Now)
				p.work(runs.handle)
				accepted := p.fill("first", padding)
				if len(accepted) < 50 {
					t.Fatalf("only %d schedules were accepted", len(accepted))
				}
				p.cancel(accepted[:len(accepted)/10]...)
				p.jump(time.Hour)
				runs.wantOnce(accepted[len(accepted)/10:]...)

				p.jump(2 * day)
				awaitRecords(t, js, 0)
				testkit.Check(t, p.Health(t.Context()))
				if again := p.fill("second", padding); len(again) < len(accepted)/2 {
					t.Fatalf("%d schedules were accepted after the retention, and %d at first", len(again), len(accepted))
				}
			})
		}
	}
}

func TestALongHistoryDoesNotHideTheRoomThatWaitingActionsNeed(t *testing.T) {
	js, clk := smallBroker(t), fakeTime()
	p, runs := open(t, js, clk, scheduler.Config{Shards: 1}), newTally(t, clk.Now)
	p.work(runs.handle)
	p.schedule("moved", scheduler.After(day))
	for range 600 {
		testkit.Must(p.jobs.Reschedule(t.Context(), "moved", scheduler.After(day)))(t)
	}
	accepted := p.fill("key", 0)
	p.jump(time.Hour)
	runs.wantOnce(accepted...)
}

func TestAProcessThatWasIdleDoesNotFillTheRoomThatItLastSaw(t *testing.T) {
	js, clk := smallBroker(t), fakeTime()
	idle, busy := open(t, js, clk, scheduler.Config{}), open(t, js, clk, scheduler.Config{})
	accepted := append(busy.fill("busy", 0), idle.fill("idle", 0)...)
	runs := newTally(t, clk.Now)
	busy.work(runs.handle)
	busy.jump(time.Hour)
	runs.wantOnce(accepted...)
}

func TestAFullBrokerDropsNothingAndGoesOnWithAHigherLimit(t *testing.T) {
	dir, clk := t.TempDir(), fakeTime()
	broker := testkit.Broker(t, embedded.Config{Dir: dir, MaxBytes: storageLimit})
	p := open(t, broker.JetStream(), clk, scheduler.Config{})
	keys := p.scheduleMany("key", 50, allAfter(time.Hour))
	// Cancels of unknown keys are refused long after schedules are.
	var err error
	for i := 0; err == nil && i < storageLimit>>7; i++ {
		var result scheduler.CancelResult
		if result, err = p.jobs.Cancel(t.Context(), fmt.Sprint("unknown", i)); err == nil {
			equal(t, "the outcome", result.Outcome, action.Registered)
		}
	}
	equal(t, "whether the error is ErrStorageFull", errors.Is(err, scheduler.ErrStorageFull), true)
	equal(t, "whether health says so", errors.Is(p.Health(t.Context()), scheduler.ErrStorageFull), true)
	testkit.Check(t, broker.Close())

	// Neither a limit below the data nor the same limit may cost any of it.
	for _, limit := range []int64{storageLimit / 2, storageLimit} {
		if broker, err := embedded.Start(t.Context(), embedded.Config{Dir: dir, MaxBytes: limit, Logger: testkit.Logger(t)}); err == nil {
			testkit.Check(t, broker.Close())
		}
	}
	p = open(t, testkit.Broker(t, embedded.Config{Dir: dir, MaxBytes: 2 * storageLimit}).JetStream(), clk, scheduler.Config{})
	runs := newTally(t, clk.Now)
	p.work(runs.handle)
	p.jump(time.Hour)
	runs.wantOnce(keys...)
}
