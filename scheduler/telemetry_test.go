package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func recordSpans() (*sdktrace.TracerProvider, *tracetest.InMemoryExporter) {
	exporter := tracetest.NewInMemoryExporter()
	return sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)), exporter
}

// labels gives attributes as "name=value", sorted by name and without the prefix that all share.
func labels(attributes []attribute.KeyValue) string {
	set := attribute.NewSet(attributes...)
	return strings.Join(each(set.ToSlice(), func(a attribute.KeyValue) string {
		return fmt.Sprint(strings.TrimPrefix(string(a.Key), "unless."), "=", a.Value.AsInterface())
	}), " ")
}

func describeSpan(span tracetest.SpanStub) string {
	return fmt.Sprint(span.Name, ": ", span.SpanKind, " ", span.Status.Code, " ", labels(span.Attributes))
}

func TestAttemptsLinkToTheSchedulingTraceAcrossARestart(t *testing.T) {
	t.Parallel()
	folder, fake := embedded.Config{Dir: t.TempDir()}, clock.NewFake(time.Now())
	before := &site{t: t, broker: testkit.Broker(t, folder), clock: fake}
	tracers, exporter := recordSpans()
	caller := before.open(scheduler.Config{TracerProvider: tracers})
	request := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, TraceState: testkit.Must(trace.ParseTraceState("vendor=7"))(t),
	})
	ctx := trace.ContextWithRemoteSpanContext(caller.ctx(), request)
	a := testkit.Must(caller.Schedule(ctx, "key", "", scheduler.After(time.Hour), scheduler.ID("a")))(t).Action
	testkit.Must(caller.Cancel(ctx, "other"))(t)
	wantRefusal(t, errorOf(caller.Cancel(ctx, "key", scheduler.ID(""))), "id", "128")
	commands := exporter.GetSpans()
	equalSlices(t, "the commands' spans", each(commands, describeSpan), []string{
		"schedule k: producer Unset action.id=a key=key kind=k namespace=default outcome=scheduled",
		"cancel k: producer Unset key=other kind=k namespace=default outcome=registered",
		"cancel k: producer Error key=key kind=k namespace=default outcome=error",
	})
	for _, span := range commands {
		equal(t, "the parent", span.Parent.SpanID(), request.SpanID())
	}
	testkit.Check(t, before.broker.Close())

	after := &site{t: t, broker: testkit.Broker(t, folder), clock: fake}
	tracers, exporter = recordSpans()
	inHandler := make(chan trace.SpanID, 2)
	worker := after.open(scheduler.Config{TracerProvider: tracers}).handle(func(ctx context.Context, j *job) error {
		if inHandler <- trace.SpanContextFromContext(ctx).SpanID(); j.Attempt == 1 {
			return errHandler
		}
		return nil
	})
	// Even a Run inside a trace leaves each attempt a trace of its own.
	testkit.Run(t, func(ctx context.Context) error { return worker.s.Run(trace.ContextWithSpanContext(ctx, request)) })
	after.jump(2 * time.Hour)
	fake.Set(worker.awaitRetry(a, 1).NextAt)
	worker.await(a, action.StateCompleted)

	attempts := exporter.GetSpans()
	equalSlices(t, "the attempts' spans", each(attempts, describeSpan), []string{
		"run k: consumer Error action.id=a attempt=1 key=key kind=k namespace=default outcome=error",
		"run k: consumer Unset action.id=a attempt=2 key=key kind=k namespace=default outcome=success",
	})
	equal(t, "the first attempt's status", attempts[0].Status.Description, errHandler.Error())
	for _, span := range attempts {
		equal(t, "the handler's span", <-inHandler, span.SpanContext.SpanID())
		equal(t, "whether the attempt has a parent", span.Parent.IsValid(), false)
		if len(span.Links) != 1 || !span.Links[0].SpanContext.Equal(commands[0].SpanContext.WithRemote(true)) {
			t.Fatalf("the links are %+v, want one to %+v", span.Links, commands[0].SpanContext)
		}
	}
}

// An OTLP exporter cannot encode a batch in which any span has such text.
func TestSpansHoldNoInvalidOrEndlessText(t *testing.T) {
	t.Parallel()
	tracers, exporter := recordSpans()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{TracerProvider: tracers, Logger: silent}})
	bad := "\xff" + strings.Repeat("é", 1<<16)
	k := define(t, env.Scheduler(), "k").handle(func(context.Context, *job) error { return errors.New(bad) })
	wantRefusal(t, errorOf(k.Cancel(t.Context(), bad)), "key", "512")
	k.add("key", "", 0)
	env.Advance(0)
	failed := 0
	for _, span := range exporter.GetSpans() {
		if all := describeSpan(span) + span.Status.Description; !utf8.ValidString(all) || len(all) > 4096 {
			t.Errorf("span %q has %d bytes of text: %.120q", span.Name, len(all), all)
		}
		if span.Status.Code == codes.Error {
			failed++
		}
	}
	equal(t, "the number of failed spans", failed, 2)
}

func TestMetricsCountOutcomesLatenessAndHandlerTimeWithoutKeys(t *testing.T) {
	t.Parallel()
	reader := sdkmetric.NewManualReader()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{
		Namespace: "n", MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), Logger: silent,
	}})
	const timeout = 20 * time.Millisecond
	k := define(t, env.Scheduler(), "k").handle(func(ctx context.Context, j *job) error {
		if j.Key == "slow" {
			<-ctx.Done()
			return scheduler.Permanent(errHandler)
		}
		return nil
	}, scheduler.Timeout(timeout))
	k.addMany("fine", 3, allAfter(time.Second))
	k.add("slow", "", time.Second)
	k.cancel(action.Cancelled, "fine0")
	env.Jump(3 * time.Second)
	env.Advance(0)
	k.cancel(action.TooLate, "fine1")
	wantRefusal(t, errorOf(k.Retry(t.Context(), "")), "key", "512")

	var collected metricdata.ResourceMetrics
	testkit.Check(t, reader.Collect(t.Context(), &collected))
	counts, sums := map[string]int64{}, map[string]float64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		series := func(set attribute.Set) string { return metric.Name + " " + metric.Unit + " " + labels(set.ToSlice()) }
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				counts[series(point.Attributes)] = point.Value
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				counts[series(point.Attributes)] = int64(point.Count)
				sums[metric.Name] += point.Sum
			}
		}
	}
	equalSlices(t, "the series", each(slices.Sorted(maps.Keys(counts)), func(s string) string { return fmt.Sprint(s, ": ", counts[s]) }), []string{
		"unless.attempts {attempt} kind=k namespace=n operation=run outcome=permanent: 1",
		"unless.attempts {attempt} kind=k namespace=n operation=run outcome=success: 2",
		"unless.commands {command} kind=k namespace=n operation=cancel outcome=cancelled: 1",
		"unless.commands {command} kind=k namespace=n operation=cancel outcome=too_late: 1",
		"unless.commands {command} kind=k namespace=n operation=retry outcome=error: 1",
		"unless.commands {command} kind=k namespace=n operation=schedule outcome=scheduled: 4",
		"unless.handler.duration s kind=k namespace=n operation=run outcome=permanent: 1",
		"unless.handler.duration s kind=k namespace=n operation=run outcome=success: 2",
		"unless.lateness s kind=k namespace=n operation=run: 3",
	})
	equal(t, "the lateness of three attempts, in seconds", sums["unless.lateness"], 3*2.0)
	equal(t, "whether handler time was measured", sums["unless.handler.duration"] > 0, true)
}
