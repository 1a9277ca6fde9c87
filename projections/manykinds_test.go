package projections_test

import (
	"strconv"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
)

func TestTheGaugesNameEveryKindUnderTheDefaultLimitOnSeries(t *testing.T) {
	t.Parallel()
	const kinds = 460
	site, reader := newSite(t), sdkmetric.NewManualReader()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	stats, stop := startStats(t, site.Store(), projections.StatsConfig{MeterProvider: meters})
	for i := range kinds {
		scheduleKeys(t, define(t, site.Scheduler, "kind"+strconv.Itoa(i)), "k", 1, time.Hour)
	}
	testkit.Must(stats.Read(bounded(t)))(t)
	testkit.Eventually(t, "the gauges name every kind", func() bool {
		got := collect(t, reader)
		for i := range kinds {
			kind := " default kind" + strconv.Itoa(i)
			_, hasStatus := got["unless.status"+kind+" failing"]
			if !hasStatus || got["unless.actions"+kind+" waiting"] != 1 {
				return false
			}
		}
		return true
	})
	stop()
	if got := collect(t, reader); len(got) != 0 {
		t.Errorf("%d gauges outlive Run", len(got))
	}
}
