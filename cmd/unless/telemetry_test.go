//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

func TestNoOpenTelemetryVariableStopsTheServer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env, warnings   []string
		traces, metrics bool
	}{
		"exporters that the server lacks": {
			env:      []string{"OTEL_TRACES_EXPORTER=console", "OTEL_METRICS_EXPORTER=Prometheus, OTLP"},
			warnings: []string{"OTEL_TRACES_EXPORTER", "console"},
			metrics:  true,
		},
		"capitals": {
			env:     []string{"OTEL_TRACES_EXPORTER=NONE", "OTEL_EXPORTER_OTLP_PROTOCOL=HTTP/PROTOBUF"},
			metrics: true,
		},
		"malformed values": {
			env: []string{
				"OTEL_TRACES_EXPORTER=otpl", "OTEL_EXPORTER_OTLP_PROTOCOL=smoke", "OTEL_SDK_DISABLED=yes",
				"OTEL_RESOURCE_ATTRIBUTES=team=a,oops,bytes=%ff", "OTEL_BSP_MAX_QUEUE_SIZE=-1", "OTEL_METRIC_EXPORT_INTERVAL=soon",
			},
			warnings: []string{"otpl", "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_SDK_DISABLED", "OTEL_RESOURCE_ATTRIBUTES"},
			traces:   true, metrics: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var received lockedBuffer
			collector := handle(t, func(_ http.ResponseWriter, r *http.Request) { fmt.Fprintln(&received, r.URL.Path) })
			s := serve(t, append(c.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL), "--sync", "interval")
			s.post("schedule", `{"kind":"a","key":"k","after":"1h"}`, action.Scheduled)
			_, scraped := s.request(http.MethodGet, "/metrics", "")
			contains(t, scraped, "unless_commands_total")
			output := s.signal(syscall.SIGTERM).expect(0).output()
			contains(t, output, c.warnings...)
			if len(c.warnings) == 0 {
				lacks(t, output, "OTEL_")
			}
			paths := received.String()
			if strings.Contains(paths, "/v1/traces") != c.traces || strings.Contains(paths, "/v1/metrics") != c.metrics {
				t.Errorf("the collector got %q", paths)
			}
		})
	}
}

func TestTheServersMetricsNameEveryKind(t *testing.T) {
	t.Parallel()
	const kinds = 460
	s := serve(t, nil, "--sync", "interval")
	var items []string
	for i := range kinds {
		items = append(items, fmt.Sprintf(`{"kind":"many%d","key":"k","after":"1h"}`, i))
	}
	s.request(http.MethodPost, "/v1/schedule/batch", `{"items":[`+strings.Join(items, ",")+`]}`)
	s.request(http.MethodGet, "/v1/stats", "")
	testkit.Eventually(t, "the gauges name every kind", func() bool {
		_, scraped := s.request(http.MethodGet, "/metrics", "")
		var waiting, failing int
		for line := range strings.Lines(scraped) {
			switch {
			case !strings.Contains(line, `unless_kind="many`):
			case strings.Contains(line, `unless_state="waiting"`):
				waiting++
			case strings.Contains(line, `unless_status="failing"`):
				failing++
			}
		}
		return waiting == kinds && failing == kinds
	})
}
