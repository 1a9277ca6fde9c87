package scheduler_test

import (
	"math"
	"strings"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// storageGauges collects the gauges, by their names after "unless.storage.".
func storageGauges(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	t.Helper()
	var collected metricdata.ResourceMetrics
	testkit.Check(t, reader.Collect(t.Context(), &collected))
	gauges := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, metric := range scope.Metrics {
			name, ofStorage := strings.CutPrefix(metric.Name, "unless.storage.")
			if !ofStorage {
				continue
			}
			switch data := metric.Data.(type) {
			case metricdata.Gauge[int64]:
				gauges[name] = float64(data.DataPoints[0].Value)
			case metricdata.Gauge[float64]:
				gauges[name] = data.DataPoints[0].Value
			}
		}
	}
	return gauges
}

func TestGaugesShowTheStorageWhileTheSchedulerRuns(t *testing.T) {
	t.Parallel()
	const limit, payload = 64 << 20, 100_000
	broker, reader := testkit.Broker(t, embedded.Config{MaxBytes: limit, Sync: embedded.SyncInterval}), sdkmetric.NewManualReader()
	s := testkit.Scheduler(t, broker.JetStream(), scheduler.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	equal(t, "gauges before Run", len(storageGauges(t, reader)), 0)
	stop := testkit.Run(t, s.Run)
	testkit.Eventually(t, "the gauges are there", func() bool { return len(storageGauges(t, reader)) == 3 })
	equal(t, "the age in an empty log", storageGauges(t, reader)["oldest_record.age"], 0)

	before := time.Now()
	define(t, s, "k").add("key", strings.Repeat("x", payload), time.Hour)
	got := storageGauges(t, reader)
	if age := got["oldest_record.age"]; math.Abs(got["limit"]-limit) > 1 ||
		got["used"] < payload || got["used"] > 2*payload || age <= 0 || age > time.Since(before).Seconds() {
		t.Errorf("got %v", got)
	}
	stop()
	equal(t, "gauges after Run", len(storageGauges(t, reader)), 0)
}

func TestStorageIsCountedAgainstTheTightestLimit(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{Sync: embedded.SyncInterval}).JetStream()
	s := testkit.Scheduler(t, js, scheduler.Config{Shards: 2})
	define(t, s, "k").addMany("key", 20, allAfter(time.Hour))
	sp := testkit.Engine(s).Namespace()
	second := testkit.Must(engine.Of(s).Handles.Logs[1].Info(t.Context()))(t)
	second.Config.MaxBytes = 1 << 20
	testkit.Must(js.UpdateStream(t.Context(), second.Config))(t)
	got := testkit.Must(sp.Storage(t.Context()))(t)
	equal(t, "the limit", got.Limit, 1<<20)
	equal(t, "the bytes used", got.Used, int64(second.State.Bytes))
}

func TestBookkeepingIsNotTheOldestRecord(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{Sync: embedded.SyncInterval}).JetStream()
	sp := testkit.Engine(testkit.Scheduler(t, js, scheduler.Config{Shards: 1})).Namespace()
	age := func() time.Duration { return testkit.Must(sp.Storage(t.Context()))(t).OldestAge }
	for range 3 {
		testkit.Must(js.Publish(t.Context(), sp.LogPrefix(0)+"$log.floor", nil))(t)
	}
	equal(t, "the age in an idle log", age(), 0)

	before := time.Now()
	testkit.Must(js.Publish(t.Context(), sp.LogPrefix(0)+"k.key", nil))(t)
	if got := age(); got <= 0 || got > time.Since(before) {
		t.Errorf("a record that was written %s ago is %s old", time.Since(before), got)
	}
}
