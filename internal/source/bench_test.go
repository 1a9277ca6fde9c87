package source_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// BenchmarkSourceDelay gives the median lateness of a kind that has a source, and of one that has none, on one broker with its defaults.
func BenchmarkSourceDelay(b *testing.B) {
	for _, perSecond := range []int{0, 1000} {
		b.Run(fmt.Sprint(perSecond, " events a second"), func(b *testing.B) {
			quiet := slog.New(slog.DiscardHandler)
			broker := testkit.Must(embedded.Start(b.Context(), embedded.Config{Dir: b.TempDir(), Logger: quiet}))(b)
			b.Cleanup(func() { testkit.Check(b, broker.Close()) })
			js := broker.JetStream()
			testkit.Must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"order.>"}}))(b)
			s := testkit.Scheduler(b, js, scheduler.Config{Logger: quiet})
			testkit.Check(b, engine.Of(s).Sources.Add(b.Context(), orders()))
			testkit.Run(b, s.Run)
			testkit.Run(b, func(ctx context.Context) error { return placeOrders(ctx, js, perSecond) })

			with, without := lateness(b, s, "close"), lateness(b, s, "other")
			var gated, free []time.Duration
			for i := range 200 * b.N {
				gated, free = append(gated, with(i)), append(free, without(i))
			}
			b.ReportMetric(medianMillis(gated), "ms-with-source")
			b.ReportMetric(medianMillis(free), "ms-without")
		})
	}
}

func placeOrders(ctx context.Context, js jetstream.JetStream, perSecond int) error {
	began := time.Now()
	for sent := 0; retry.Pause(ctx, time.Millisecond) == nil; {
		for ; float64(sent) < time.Since(began).Seconds()*float64(perSecond); sent++ {
			data := fmt.Appendf(nil, `{"Key": "order-%d", "At": %q}`, sent, time.Now().Format(time.RFC3339Nano))
			if err := js.Conn().Publish("order.placed", data); err != nil {
				return err
			}
		}
	}
	return nil
}

func lateness(b *testing.B, s *scheduler.Scheduler, name string) func(i int) time.Duration {
	kind := testkit.Must(scheduler.Define[string](s, name))(b)
	late := make(chan time.Duration, 1)
	testkit.Check(b, kind.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		late <- time.Since(job.DueAt)
		return nil
	}))
	return func(i int) time.Duration {
		testkit.Must(kind.Schedule(b.Context(), fmt.Sprint("probe-", i), "", scheduler.After(30*time.Millisecond)))(b)
		return testkit.Receive(b, late)
	}
}

func medianMillis(all []time.Duration) float64 {
	slices.Sort(all)
	return float64(all[len(all)/2]) / float64(time.Millisecond)
}
