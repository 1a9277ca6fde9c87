package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
)

const (
	protocolHTTP = "http/protobuf"
	protocolGRPC = "grpc"
)

// signal is the word for traces or metrics in the names of variables.
type signal string

const (
	traces  signal = "TRACES"
	metrics signal = "METRICS"
)

// environment reads the OTEL_* variables that the SDK leaves to its user. As OpenTelemetry's specification
// says, a choice is read whatever its case, and one that is not known gets a warning and counts as not set.
type environment struct {
	logger   *slog.Logger
	disabled bool
	// protocol is for the signals that have none of their own.
	protocol string
}

func readEnvironment(logger *slog.Logger) environment {
	env := environment{logger: logger}
	env.disabled = env.choice("OTEL_SDK_DISABLED", "true", "false") == "true"
	env.protocol = cmp.Or(env.choice("OTEL_EXPORTER_OTLP_PROTOCOL", protocolHTTP, protocolGRPC), protocolHTTP)
	return env
}

// choice returns one of known, or "".
func (e environment) choice(variable string, known ...string) string {
	value := strings.ToLower(strings.TrimSpace(os.Getenv(variable)))
	if value == "" || slices.Contains(known, value) {
		return value
	}
	e.ignore(variable, value, known...)
	return ""
}

func (e environment) ignore(variable, value string, known ...string) {
	e.logger.Warn("ignoring a value that the server does not support",
		"variable", variable, "value", value, "supported", strings.Join(known, ", "))
}

func (e environment) cannotExport(s signal, err error) {
	e.logger.Warn("sending no "+strings.ToLower(string(s))+" over OTLP; check the OTEL_EXPORTER_OTLP_* variables", "error", err)
}

// protocolOf returns how a signal is exported, or "" if it is not.
func (e environment) protocolOf(s signal) string {
	if e.disabled || !e.wantsOTLP(s) {
		return ""
	}
	return cmp.Or(e.choice("OTEL_EXPORTER_OTLP_"+string(s)+"_PROTOCOL", protocolHTTP, protocolGRPC), e.protocol)
}

// wantsOTLP is false unless a variable asks for it.
func (e environment) wantsOTLP(s signal) bool {
	variable := "OTEL_" + string(s) + "_EXPORTER"
	var chosen []string
	for name := range strings.SplitSeq(strings.ToLower(os.Getenv(variable)), ",") {
		name = strings.TrimSpace(name)
		switch {
		case name == "":
		case name == "otlp", name == "none", name == "prometheus" && s == metrics:
			chosen = append(chosen, name)
		case slices.Contains([]string{"console", "logging", "zipkin", "otlp/stdout"}, name):
			// The specification has these, so whoever names one has chosen it over OTLP.
			chosen = append(chosen, name)
			e.ignore(variable, name, "otlp", "none")
		default:
			e.ignore(variable, name, "otlp", "none")
		}
	}
	if len(chosen) > 0 {
		return slices.Contains(chosen, "otlp") && !slices.Contains(chosen, "none")
	}
	return os.Getenv("OTEL_EXPORTER_OTLP_"+string(s)+"_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != ""
}

// service describes the server, with those attributes of the environment that are well formed.
func (e environment) service(ctx context.Context, version string) *resource.Resource {
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "unless"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		e.logger.Warn("ignoring a part of OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	// Neither Prometheus nor OTLP can carry invalid UTF-8, so one such value would fail every export.
	attributes := service.Attributes()
	for i, a := range attributes {
		if text := a.Value.AsString(); !utf8.ValidString(text) {
			e.logger.Warn("mending a value of OTEL_RESOURCE_ATTRIBUTES that is not UTF-8", "attribute", string(a.Key))
			attributes[i] = a.Key.String(strings.ToValidUTF8(text, "\uFFFD"))
		}
	}
	return resource.NewWithAttributes(service.SchemaURL(), attributes...)
}
