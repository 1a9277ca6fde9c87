// Package telemetry sets up the server's Prometheus metrics, and OTLP by the standard OTEL_* variables.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	protocolHTTP = "http/protobuf"
	protocolGRPC = "grpc"
)

// Telemetry is what [Start] has set up.
type Telemetry struct {
	// Metrics serves Prometheus's format.
	Metrics   http.Handler
	shutdowns []func(context.Context) error
}

// Start sets OpenTelemetry's global providers, which the libraries use by default.
func Start(ctx context.Context, version string, logger *slog.Logger) (*Telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("OpenTelemetry", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(messageOnly{logger.Handler()}))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "unless"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	t := &Telemetry{}
	if err := errors.Join(t.startMetrics(ctx, service), t.startTraces(ctx, service)); err != nil {
		return nil, err
	}
	return t, nil
}

// Shutdown sends what is still buffered.
func (t *Telemetry) Shutdown(ctx context.Context) (err error) {
	for _, shutdown := range t.shutdowns {
		err = errors.Join(err, shutdown(ctx))
	}
	return err
}

func (t *Telemetry) startMetrics(ctx context.Context, service *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	var exporter sdkmetric.Exporter
	protocol, err := protocolOf("METRICS")
	switch protocol {
	case protocolHTTP:
		exporter, err = otlpmetrichttp.New(ctx)
	case protocolGRPC:
		exporter, err = otlpmetricgrpc.New(ctx)
	}
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	if exporter != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, service *resource.Resource) error {
	var exporter sdktrace.SpanExporter
	protocol, err := protocolOf("TRACES")
	switch protocol {
	case protocolHTTP:
		exporter, err = otlptracehttp.New(ctx)
	case protocolGRPC:
		exporter, err = otlptracegrpc.New(ctx)
	}
	if err != nil || exporter == nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// protocolOf returns how a signal is exported, or "" if it is not. Nothing is sent unless a variable asks for it.
func protocolOf(signal string) (string, error) {
	otlp := func(setting string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+setting), os.Getenv("OTEL_EXPORTER_OTLP_"+setting))
	}
	exporter := os.Getenv("OTEL_" + signal + "_EXPORTER")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"),
		exporter == "none", exporter == "prometheus" && signal == "METRICS", exporter == "" && otlp("ENDPOINT") == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_%s_EXPORTER must be otlp or none, not %q", signal, exporter)
	}
	protocol := cmp.Or(otlp("PROTOCOL"), protocolHTTP)
	if protocol != protocolHTTP && protocol != protocolGRPC {
		return "", fmt.Errorf("the OTLP protocol for %s must be %s or %s, not %q", strings.ToLower(signal), protocolHTTP, protocolGRPC, protocol)
	}
	return protocol, nil
}

// messageOnly drops the details of the SDK's own log, which quote malformed headers and so API keys.
type messageOnly struct{ slog.Handler }

func (h messageOnly) Handle(ctx context.Context, record slog.Record) error {
	return h.Handler.Handle(ctx, slog.NewRecord(record.Time, record.Level, "OpenTelemetry: "+record.Message, record.PC))
}

func (h messageOnly) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h messageOnly) WithGroup(string) slog.Handler { return h }
