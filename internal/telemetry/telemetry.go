// Package telemetry makes the spans and metrics, through the OpenTelemetry API
// alone. Keys appear on spans, and never as a metric's attribute.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// Scope is the instrumentation scope of all spans and metrics.
const Scope = "github.com/unless/unless"

const (
	keyNamespace = attribute.Key("unless.namespace")
	keyKind      = attribute.Key("unless.kind")
	keyKey       = attribute.Key("unless.key")
	keyActionID  = attribute.Key("unless.action.id")
	keyAttempt   = attribute.Key("unless.attempt")
	keyOperation = attribute.Key("unless.operation")
	keyOutcome   = attribute.Key("unless.outcome")

	maxTextBytes = 1 << 10
)

// Telemetry is one scheduler's instruments.
type Telemetry struct {
	// Baggage says that baggage travels from a schedule to its handler. It is set before the first use.
	Baggage bool

	namespace string
	tracer    trace.Tracer
	meter     metric.Meter
	storage   storageGauges
	parts     *parts
}

// New makes the instruments.
func New(namespace string, tracers trace.TracerProvider, meters metric.MeterProvider) (*Telemetry, error) {
	t := &Telemetry{namespace: namespace, tracer: tracers.Tracer(Scope), meter: Meter(meters, namespace, 0)}
	var errs [2]error
	t.parts, errs[0] = newParts(namespace, meters)
	t.storage, errs[1] = newStorageGauges(t.meter)
	return t, errors.Join(errs[:]...)
}

// Span is an operation that is being observed.
type Span struct {
	telemetry *Telemetry
	span      trace.Span
	labels    labels
	began     time.Time
}

// StartCommand begins the span of a command, such as "schedule".
func (t *Telemetry) StartCommand(ctx context.Context, operation, kind, key string) (context.Context, Span) {
	return t.start(ctx, operation, kind, key, trace.WithSpanKind(trace.SpanKindProducer))
}

// EndCommand counts the command and ends its span.
func (s Span) EndCommand(ctx context.Context, outcome action.Outcome, actionID string, err error) {
	s.labels.outcome = string(outcome)
	problem := ""
	if err != nil {
		s.labels.outcome, problem = "error", err.Error()
	}
	if parts := s.telemetry.parts; parts.first.commands.Enabled(ctx) {
		series := parts.seriesOf(s.labels)
		series.commands.Add(ctx, 1, series.attributes)
	}
	if actionID != "" && s.span.IsRecording() {
		s.span.SetAttributes(keyActionID.String(actionID))
	}
	s.end(problem)
}

// StartAttempt begins a trace of its own, since days may have passed, linked to the one that scheduled.
func (t *Telemetry) StartAttempt(ctx context.Context, attempt rules.Attempt, scheduled action.Event, late time.Duration) (context.Context, Span) {
	operation := "run"
	if attempt.Undo {
		operation = "undo"
	}
	options := []trace.SpanStartOption{trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer)}
	if scheduled.TraceParent != "" {
		scheduling := WithTraceContext(context.Background(), scheduled.TraceParent, scheduled.TraceState)
		options = append(options, trace.WithLinks(trace.LinkFromContext(scheduling)))
	}
	if t.Baggage && scheduled.Baggage != "" {
		ctx = propagation.Baggage{}.Extract(ctx, propagation.MapCarrier{"baggage": scheduled.Baggage})
	}
	ctx, s := t.start(ctx, operation, attempt.Action.Kind, attempt.Action.Key, options...)
	if s.span.IsRecording() {
		s.span.SetAttributes(keyActionID.String(attempt.Action.ID), keyAttempt.Int(attempt.Action.Attempt))
	}
	t.recordLateness(ctx, s.labels, late)
	s.began = time.Now()
	return ctx, s
}

// RecordLateness is what [Telemetry.StartAttempt] measures, for an attempt that runs in another program.
func (t *Telemetry) RecordLateness(ctx context.Context, kind string, late time.Duration) {
	t.recordLateness(ctx, labels{kind: kind, operation: "run"}, late)
}

func (t *Telemetry) recordLateness(ctx context.Context, l labels, late time.Duration) {
	if t.parts.first.lateness.Enabled(ctx) {
		series := t.parts.seriesOf(l)
		series.lateness.Record(ctx, max(late, 0).Seconds(), series.attributes)
	}
}

// RecordAttempt is what [Span.EndAttempt] measures, for such an attempt.
func (t *Telemetry) RecordAttempt(ctx context.Context, kind string, ending rules.Ending, took time.Duration) {
	t.recordAttempt(ctx, labels{kind: kind, operation: "run", outcome: string(ending)}, took)
}

func (t *Telemetry) recordAttempt(ctx context.Context, l labels, took time.Duration) {
	if first := t.parts.first; first.attempts.Enabled(ctx) || first.duration.Enabled(ctx) {
		series := t.parts.seriesOf(l)
		series.attempts.Add(ctx, 1, series.attributes)
		series.duration.Record(ctx, max(took, 0).Seconds(), series.attributes)
	}
}

// EndAttempt counts and times the attempt, and ends its span.
func (s Span) EndAttempt(ctx context.Context, ending rules.Ending, problem string) {
	s.labels.outcome = string(ending)
	s.telemetry.recordAttempt(ctx, s.labels, time.Since(s.began))
	s.end(problem)
}

// TraceContext returns the context's W3C trace context, to be stored with an action.
func TraceContext(ctx context.Context) (parent, state string) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return "", ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"], carrier["tracestate"]
}

// Baggage returns as many of the context's baggage members as fit in limit bytes, the shortest first, and the number of the others.
func Baggage(ctx context.Context, limit int) (kept string, dropped int) {
	var members []string
	for _, member := range baggage.FromContext(ctx).Members() {
		if text := member.String(); text != "" { // A member whose name the W3C form cannot hold has no text.
			members = append(members, text)
		}
	}
	slices.SortFunc(members, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	fit := 0
	for size := 0; fit < len(members) && size+len(members[fit]) <= limit; fit++ {
		size += len(members[fit]) + len(",")
	}
	return strings.Join(members[:fit], ","), len(members) - fit
}

// WithTraceContext returns a context that continues a stored trace, if there is one.
func WithTraceContext(ctx context.Context, parent, state string) context.Context {
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": state})
}

func (t *Telemetry) start(ctx context.Context, operation, kind, key string, options ...trace.SpanStartOption) (context.Context, Span) {
	ctx, span := t.tracer.Start(ctx, operation+" "+kind, options...)
	if span.IsRecording() {
		span.SetAttributes(keyNamespace.String(t.namespace), keyKind.String(kind), keyKey.String(exportable(key)))
	}
	return ctx, Span{telemetry: t, span: span, labels: labels{kind: kind, operation: operation}}
}

func (s Span) end(problem string) {
	if s.span.IsRecording() {
		s.span.SetAttributes(keyOutcome.String(s.labels.outcome))
		if problem != "" {
			s.span.SetStatus(codes.Error, exportable(problem))
		}
	}
	s.span.End()
}

// exportable cuts and mends text that no one has checked. OTLP cannot carry invalid UTF-8.
func exportable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "\uFFFD")
}
