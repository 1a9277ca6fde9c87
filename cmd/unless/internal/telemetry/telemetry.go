// Package telemetry sets up the server's Prometheus metrics, and OTLP by the standard OTEL_* variables.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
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

// Telemetry is what [Start] has set up.
type Telemetry struct {
	// Metrics serves Prometheus's format.
	Metrics   http.Handler
	shutdowns []func(context.Context) error
}

// Start sets OpenTelemetry's global providers, which the libraries use by default.
// A variable that cannot be obeyed gets a warning, and never stops the server.
func Start(ctx context.Context, version string, logger *slog.Logger) (*Telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("OpenTelemetry", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(messageOnly{logger.Handler()}))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	env := readEnvironment(logger)
	service := env.service(ctx, version)
	t := &Telemetry{}
	if err := t.startMetrics(ctx, env, service); err != nil {
		return nil, err
	}
	t.startTraces(ctx, env, service)
	return t, nil
}

// Shutdown sends what is still buffered.
func (t *Telemetry) Shutdown(ctx context.Context) (err error) {
	for _, shutdown := range t.shutdowns {
		err = errors.Join(err, shutdown(ctx))
	}
	return err
}

func (t *Telemetry) startMetrics(ctx context.Context, env environment, service *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	var exporter sdkmetric.Exporter
	switch env.protocolOf(metrics) {
	case protocolHTTP:
		exporter, err = otlpmetrichttp.New(ctx)
	case protocolGRPC:
		exporter, err = otlpmetricgrpc.New(ctx)
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	if err != nil {
		env.cannotExport(metrics, err)
	} else if exporter != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, env environment, service *resource.Resource) {
	var exporter sdktrace.SpanExporter
	var err error
	switch env.protocolOf(traces) {
	case protocolHTTP:
		exporter, err = otlptracehttp.New(ctx)
	case protocolGRPC:
		exporter, err = otlptracegrpc.New(ctx)
	}
	if err != nil {
		env.cannotExport(traces, err)
		return
	}
	if exporter == nil {
		return
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
}

// messageOnly drops the details of the SDK's own log, which quote malformed headers and so API keys.
type messageOnly struct{ slog.Handler }

func (h messageOnly) Handle(ctx context.Context, record slog.Record) error {
	return h.Handler.Handle(ctx, slog.NewRecord(record.Time, record.Level, "OpenTelemetry: "+record.Message, record.PC))
}

func (h messageOnly) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h messageOnly) WithGroup(string) slog.Handler { return h }
