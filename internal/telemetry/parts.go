package telemetry

import (
	"errors"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	// KindsPerMeter keeps each instrument of a meter below OpenTelemetry's default limit of 2,000 series.
	KindsPerMeter = 32
	// maxKinds bounds the kinds that the counters and histograms name. They never forget one, and a server accepts any.
	maxKinds = 4096
	// otherKinds stands for the rest. No kind can have this name.
	otherKinds = "(other)"
	// maxLabelSets bounds the cache of attribute sets.
	maxLabelSets = 4096
)

// Meter returns the meter for one part of a namespace's kinds.
//
// The SDK lumps together the series of an instrument that pass its limit, and a library cannot raise that limit.
// But it applies to each meter apart, so the kinds are spread over as many meters as they need.
func Meter(meters metric.MeterProvider, namespace string, part int) metric.Meter {
	name := attribute.String("unless.part", namespace+"/"+strconv.Itoa(part))
	return meters.Meter(Scope, metric.WithInstrumentationAttributeSet(attribute.NewSet(name)))
}

// instruments are those of one meter.
type instruments struct {
	commands, attempts metric.Int64Counter
	lateness, duration metric.Float64Histogram
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	var in instruments
	seconds := metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800)
	var errs [4]error
	in.commands, errs[0] = meter.Int64Counter("unless.commands",
		metric.WithUnit("{command}"), metric.WithDescription("Commands, by operation and outcome."))
	in.attempts, errs[1] = meter.Int64Counter("unless.attempts",
		metric.WithUnit("{attempt}"), metric.WithDescription("Attempts of handlers and undos, by how they ended."))
	in.lateness, errs[2] = meter.Float64Histogram("unless.lateness", seconds,
		metric.WithUnit("s"), metric.WithDescription("Time from when an attempt was due to when it started."))
	in.duration, errs[3] = meter.Float64Histogram("unless.handler.duration", seconds,
		metric.WithUnit("s"), metric.WithDescription("Time spent in a handler or undo."))
	return &in, errors.Join(errs[:]...)
}

type labels struct{ kind, operation, outcome string }

// series is where the measurements with one set of labels go.
type series struct {
	*instruments
	attributes metric.MeasurementOption
}

// parts gives each kind its meter, in the order in which the kinds are first measured.
type parts struct {
	namespace string
	meters    metric.MeterProvider
	// first also tells whether a metric is enabled at all.
	first *instruments

	mu     sync.RWMutex
	series map[labels]series
	// A part is made outside the lock, since that waits for a collection that is under way.
	partOf map[string]func() *instruments
	newest func() *instruments
}

func newParts(namespace string, meters metric.MeterProvider) (*parts, error) {
	first, err := newInstruments(Meter(meters, namespace, 0))
	return &parts{
		namespace: namespace, meters: meters, first: first,
		series: make(map[labels]series),
		partOf: make(map[string]func() *instruments),
		newest: func() *instruments { return first },
	}, err
}

func (p *parts) seriesOf(l labels) series {
	p.mu.RLock()
	found, ok := p.series[l]
	p.mu.RUnlock()
	if ok {
		return found
	}
	kind, part := p.place(l.kind)
	attributes := []attribute.KeyValue{keyNamespace.String(p.namespace), keyKind.String(kind), keyOperation.String(l.operation)}
	if l.outcome != "" {
		attributes = append(attributes, keyOutcome.String(l.outcome))
	}
	found = series{instruments: part(), attributes: metric.WithAttributeSet(attribute.NewSet(attributes...))}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.series) < maxLabelSets {
		p.series[l] = found
	}
	return found
}

// place returns the name under which a kind is measured, and its part.
func (p *parts) place(kind string) (string, func() *instruments) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.partOf[kind] == nil && len(p.partOf) >= maxKinds {
		kind = otherKinds
	}
	if part := p.partOf[kind]; part != nil {
		return kind, part
	}
	if known := len(p.partOf); known > 0 && known%KindsPerMeter == 0 {
		p.newest = sync.OnceValue(func() *instruments { return p.makePart(known / KindsPerMeter) })
	}
	p.partOf[kind] = p.newest
	return kind, p.newest
}

func (p *parts) makePart(number int) *instruments {
	made, err := newInstruments(Meter(p.meters, p.namespace, number))
	if err != nil {
		otel.Handle(err)
		return p.first
	}
	return made
}
