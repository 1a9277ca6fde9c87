package telemetry_test

import (
	"strconv"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/telemetry"
)

func TestCountersNameEveryKindUpToTheirOwnBound(t *testing.T) {
	const named, further = 4096, 5
	reader := sdkmetric.NewManualReader()
	instruments, err := telemetry.New("n", noop.NewTracerProvider(), sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	if err != nil {
		t.Fatal(err)
	}
	for i := range named + further {
		for _, operation := range []string{"schedule", "cancel"} {
			ctx, span := instruments.StartCommand(t.Context(), operation, "kind"+strconv.Itoa(i), "key")
			span.EndCommand(ctx, action.Scheduled, "", nil)
		}
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	commands := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, point := range scope.Metrics[0].Data.(metricdata.Sum[int64]).DataPoints {
			kind, _ := point.Attributes.Value("unless.kind")
			commands[kind.AsString()] += point.Value
		}
	}
	if len(commands) != named+1 || commands["kind4095"] != 2 || commands["(other)"] != 2*further {
		t.Errorf("%d kinds are named, and %d commands are of other kinds", len(commands), commands["(other)"])
	}
}
