package ingest_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMetricsShowASource(t *testing.T) {
	t.Parallel()
	reader := metric.NewManualReader()
	config := scheduler.Config{Shards: 1, MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}
	env := schedulertest.New(t, schedulertest.Config{Scheduler: config})
	js, ctx := env.JetStream(), t.Context()
	testkit.Must(js.CreateStream(ctx, jetstream.StreamConfig{Name: orders.Stream, Subjects: []string{"paid"}}))(t)
	closing := testkit.Must(scheduler.Define[Order](env.Scheduler(), "close"))(t)
	testkit.Check(t, ingest.AddSource(ctx, env.Scheduler(), orders, ingest.Cancel(closing, "paid", keepOpen)))
	testkit.Must(js.Publish(ctx, "paid", []byte("no JSON")))(t)
	env.Advance(0)

	testkit.Eventually(t, "the event is counted as set aside", func() bool {
		var read metricdata.ResourceMetrics
		testkit.Check(t, reader.Collect(ctx, &read))
		for _, scope := range read.ScopeMetrics {
			for _, m := range scope.Metrics {
				if m.Name == "unless.source.set_aside" {
					point := m.Data.(metricdata.Gauge[int64]).DataPoints[0]
					name, _ := point.Attributes.Value("unless.source")
					return point.Value == 1 && name.AsString() == orders.Name
				}
			}
		}
		return false
	})
}
