package scheduler_test

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// These benchmarks are for profiling. The comparison with other systems is in bench/.

type speedRig struct {
	broker  *embedded.Broker
	s       *scheduler.Scheduler
	kind    *scheduler.Kind[json.RawMessage]
	payload json.RawMessage
}

func onEachSync(b *testing.B, workload func(*testing.B, speedRig)) {
	for _, sync := range []embedded.Sync{embedded.SyncInterval, embedded.SyncAlways} {
		b.Run(string(sync), func(b *testing.B) {
			rig := speedRig{broker: testkit.Broker(b, embedded.Config{Sync: sync}), payload: json.RawMessage(`"` + strings.Repeat("x", 126) + `"`)}
			rig.s = testkit.Scheduler(b, rig.broker.JetStream(), scheduler.Config{})
			rig.kind = testkit.Must(scheduler.Define[json.RawMessage](rig.s, "k"))(b)
			b.ReportAllocs()
			workload(b, rig)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "ops/s")
		})
	}
}

func (r speedRig) load(b *testing.B, delay time.Duration) {
	items := make([]scheduler.Item[json.RawMessage], b.N)
	for i := range items {
		items[i] = scheduler.Item[json.RawMessage]{Key: strconv.Itoa(i), Payload: r.payload, When: scheduler.After(delay)}
	}
	testkit.Must(r.kind.ScheduleMany(b.Context(), items))(b)
}

func fromCallers(b *testing.B, call func(key string) error) {
	var next atomic.Int64
	var callers sync.WaitGroup
	b.ResetTimer()
	for range 64 {
		callers.Go(func() {
			for i := next.Add(1) - 1; i < int64(b.N); i = next.Add(1) - 1 {
				if err := call(strconv.FormatInt(i, 10)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	b.StopTimer()
}

func BenchmarkSchedule(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		fromCallers(b, func(key string) error {
			_, err := r.kind.Schedule(b.Context(), key, r.payload, scheduler.After(time.Hour))
			return err
		})
	})
}

func BenchmarkScheduleMany(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		b.ResetTimer()
		r.load(b, time.Hour)
		b.StopTimer()
	})
}

func BenchmarkCancel(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		r.load(b, time.Hour)
		fromCallers(b, func(key string) error {
			_, err := r.kind.Cancel(b.Context(), key)
			return err
		})
	})
}

func BenchmarkCancelUnseen(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		r.load(b, time.Hour)
		stranger := testkit.Must(scheduler.Define[json.RawMessage](testkit.Scheduler(b, r.broker.JetStream(), scheduler.Config{}), "k"))(b)
		fromCallers(b, func(key string) error {
			_, err := stranger.Cancel(b.Context(), key)
			return err
		})
	})
}

func BenchmarkDrain(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		testkit.Check(b, r.kind.Pause(b.Context()))
		testkit.Run(b, r.s.Run)
		r.load(b, 0)
		var ran atomic.Int64
		done := make(chan struct{})
		testkit.Check(b, r.kind.Handle(func(context.Context, *scheduler.Job[json.RawMessage]) error {
			if ran.Add(1) == int64(b.N) {
				close(done)
			}
			return nil
		}, scheduler.Concurrency(2000)))
		b.ResetTimer()
		testkit.Check(b, r.kind.Resume(b.Context()))
		testkit.Receive(b, done)
		b.StopTimer()
	})
}

// BenchmarkLateness has 200 actions fall due each second.
func BenchmarkLateness(b *testing.B) {
	onEachSync(b, func(b *testing.B, r speedRig) {
		late := make(chan time.Duration, b.N)
		testkit.Check(b, r.kind.Handle(func(_ context.Context, job *scheduler.Job[json.RawMessage]) error {
			late <- time.Since(job.DueAt)
			return nil
		}))
		testkit.Run(b, r.s.Run)
		start := time.Now().Add(2 * time.Second)
		for i := range b.N {
			testkit.Must(r.kind.Schedule(b.Context(), strconv.Itoa(i), r.payload, scheduler.At(start.Add(time.Duration(i)*time.Second/200))))(b)
		}
		millis := make([]float64, b.N)
		for i := range millis {
			millis[i] = testkit.Receive(b, late).Seconds() * 1000
		}
		slices.Sort(millis)
		b.ReportMetric(millis[b.N/2], "p50-ms")
		b.ReportMetric(millis[b.N*99/100], "p99-ms")
	})
}
