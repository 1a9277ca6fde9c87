package projections

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/telemetry"
)

// partsLook is how often the stats see whether the kinds need more meters.
const partsLook = time.Second

// gaugeParts spreads the kinds' gauges over as many meters as they need; see [telemetry.Meter].
type gaugeParts struct {
	meters    metric.MeterProvider
	namespace string
	read      func(context.Context) []KindStats
	// registered has a registration for each part.
	registered []metric.Registration

	mu sync.Mutex
	// partOf keeps a kind in its part, as a move would begin a new series.
	partOf map[string]int
	// readings has the last reading, by part.
	readings map[int][]KindStats
}

// cover registers parts for this many kinds, and for some that may come before the next look.
func (g *gaugeParts) cover(kinds int) error {
	for len(g.registered)*telemetry.KindsPerMeter < kinds+telemetry.KindsPerMeter {
		part := len(g.registered)
		meter := telemetry.Meter(g.meters, g.namespace, part)
		registration, err := registerGauges(meter, g.namespace, func(ctx context.Context) []KindStats {
			return g.readPart(ctx, part)
		})
		if err != nil {
			return fmt.Errorf("unless: make the gauges: %w", err)
		}
		g.registered = append(g.registered, registration)
	}
	return nil
}

// keepCovering runs apart from the collections, since a callback may not register another.
func (g *gaugeParts) keepCovering(ctx context.Context, kinds func() int) error {
	for retry.Pause(ctx, partsLook) == nil {
		if err := g.cover(max(kinds(), g.placesTaken())); err != nil {
			return err
		}
	}
	return nil
}

// placesTaken counts up to the last part that has a kind, which may outlast the kinds of earlier parts.
func (g *gaugeParts) placesTaken() (places int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for part := range g.readings {
		places = max(places, part*telemetry.KindsPerMeter+1)
	}
	return places
}

func (g *gaugeParts) unregister() {
	for _, registration := range g.registered {
		_ = registration.Unregister()
	}
}

// readPart takes one reading for a whole collection, which calls the parts in the order of their registration.
func (g *gaugeParts) readPart(ctx context.Context, part int) []KindStats {
	if part == 0 {
		g.spread(g.read(ctx))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.readings[part]
}

func (g *gaugeParts) spread(kinds []KindStats) {
	g.mu.Lock()
	defer g.mu.Unlock()
	partOf, readings := make(map[string]int), make(map[int][]KindStats)
	var newcomers []KindStats
	for _, f := range kinds {
		part, known := g.partOf[f.Kind]
		if !known {
			newcomers = append(newcomers, f)
			continue
		}
		partOf[f.Kind] = part
		readings[part] = append(readings[part], f)
	}
	part := 0
	for _, f := range newcomers {
		for len(readings[part]) >= telemetry.KindsPerMeter {
			part++
		}
		partOf[f.Kind] = part
		readings[part] = append(readings[part], f)
	}
	g.partOf, g.readings = partOf, readings
}
