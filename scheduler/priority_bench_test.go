package scheduler_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// BenchmarkHighBehindLow loads -backlog overdue low actions in four kinds on one shared rate, and times -quiet high
// actions of a fifth kind in turns of that rate. A second scheduler runs two of the low kinds.
func BenchmarkHighBehindLow(b *testing.B) {
	const kinds, turn = 4, 20 * time.Millisecond
	js := testkit.Broker(b, embedded.Config{}).JetStream()
	rigs := [...]tenantRig{newTenantRig(b, js), newTenantRig(b, js)}
	for _, r := range rigs {
		testkit.Run(b, r.s.Run)
	}
	var lowKinds []*scheduler.Kind[string]
	for i := range kinds {
		r := rigs[i%len(rigs)]
		r.kind = testkit.Must(scheduler.Define[string](r.s, "low"+strconv.Itoa(i), low))(b)
		r.loadOverdue(*backlogSize/kinds, func(int) []scheduler.ScheduleOption { return nil })
		lowKinds = append(lowKinds, r.kind)
	}
	rigs[0].awaitTimekeepers()

	rate := scheduler.SharedRate("mail", 1, turn)
	var lowStarts atomic.Int64
	for _, kind := range lowKinds {
		busy := make(chan struct{})
		isBusy := sync.OnceFunc(func() { close(busy) })
		testkit.Check(b, kind.Handle(func(context.Context, *job) error {
			lowStarts.Add(1)
			isBusy()
			return nil
		}, rate))
		testkit.Receive(b, busy)
	}
	urgent, late := rigs[0].kind, make(chan time.Duration, *quietSample)
	testkit.Check(b, urgent.Handle(func(_ context.Context, j *job) error {
		late <- time.Since(j.DueAt)
		return nil
	}, rate))

	began, before := time.Now(), lowStarts.Load()
	items := make([]scheduler.Item[string], *quietSample)
	for i := range items {
		// The gap is no multiple of the turn, so they fall due in every part of one.
		due := began.Add(500*time.Millisecond + time.Duration(i)*(5*turn+turn/7))
		items[i] = scheduler.Item[string]{
			Key: strconv.Itoa(i), When: scheduler.At(due), Options: []scheduler.ScheduleOption{high},
		}
	}
	testkit.Must(urgent.ScheduleMany(b.Context(), items))(b)
	sample := make([]time.Duration, len(items))
	for i := range sample {
		sample[i] = testkit.Receive(b, late)
	}
	after := lowStarts.Load()
	if after == before || after >= int64(*backlogSize/kinds*kinds) {
		b.Fatalf("the low starts went from %d to %d, so the high actions had no rival", before, after)
	}
	turnMillis := float64(turn.Milliseconds())
	b.ReportMetric(quantileMillis(sample, 0.5)/turnMillis, "high-p50-turns")
	b.ReportMetric(quantileMillis(sample, 0.99)/turnMillis, "high-p99-turns")
	b.ReportMetric(float64(after-before+int64(len(items)))/float64(time.Since(began)/turn), "starts/turn")
}
