package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// document is stricter than the one that is served: an answer may have no field that it does not name.
var document = sync.OnceValues(func() (*openapi3.T, error) {
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err != nil {
		return nil, err
	}
	// A schema with no type allows null, but this library wants to be told so, in a way that linters refuse.
	doc.Components.Schemas["Payload"].Value.Nullable = true
	for _, schema := range doc.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.WithoutAdditionalProperties()
		}
	}
	return doc, nil
})

func checkAgainstDocument(t *testing.T, method, target string, got answer) {
	t.Helper()
	doc := testkit.Must(document())(t)
	path, _, _ := strings.Cut(target, "?")
	response := doc.Components.Responses["Problem"]
	if got.status < http.StatusBadRequest {
		item := doc.Paths.Value(path)
		if item == nil || method == http.MethodHead {
			return
		}
		response = item.GetOperation(method).Responses.Status(got.status)
	}
	mediaType, _, _ := mime.ParseMediaType(got.header.Get("Content-Type"))
	content := response.Value.Content[mediaType]
	if content == nil {
		t.Fatalf("%s %s: the document has no answer %d of type %q", method, path, got.status, mediaType)
	}
	if strings.HasSuffix(mediaType, "json") {
		checkAgainstSchema(t, content.Schema.Value, got.body)
	}
}

func checkAgainstSchema(t *testing.T, schema *openapi3.Schema, body []byte) {
	t.Helper()
	var value any
	testkit.Check(t, json.Unmarshal(body, &value))
	if err := schema.VisitJSON(value); err != nil {
		t.Errorf("%.300s does not fit the document: %v", body, err)
	}
}

func sameSet(t *testing.T, what string, documented, actual []string) {
	t.Helper()
	equal(t, what, fmt.Sprint(slices.Sorted(slices.Values(documented))), fmt.Sprint(slices.Sorted(slices.Values(actual))))
}

func TestDocumentHasExactlyTheRoutesAndTheirInputs(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		maps.Copy(s.routes, routesOfControl(nil))
		return s
	})
	doc := testkit.Must(openapi3.NewLoader().LoadFromData(r.do(http.MethodGet, "/openapi.json", "").body))(t)
	testkit.Check(t, doc.Validate(t.Context()))
	routes := r.server.apiRoutes()
	maps.Copy(routes, routesOfControl(nil))
	sameSet(t, "paths", slices.Collect(maps.Keys(doc.Paths.Map())), slices.Collect(maps.Keys(routes)))

	for path, route := range routes {
		operations := doc.Paths.Value(path).Operations()
		sameSet(t, "methods of "+path, slices.Collect(maps.Keys(operations)), []string{route.method})
		operation := operations[route.method]
		var parameters []string
		for _, parameter := range operation.Parameters {
			if parameter.Value.In == openapi3.ParameterInQuery {
				parameters = append(parameters, parameter.Value.Name)
			}
		}
		sameSet(t, "parameters of "+path, parameters, route.parameters)
		// A CloudEvent may have any further attribute.
		if route.method == http.MethodPost && path != ingestPath {
			// The refusal of an unknown field lists those that the handler takes.
			_, taken, _ := strings.Cut(r.refused(r.do(route.method, path, `{"x":1}`), http.StatusBadRequest, "x", "unknown").Detail, "takes ")
			fields := operation.RequestBody.Value.Content["application/json"].Schema.Value.Properties
			sameSet(t, "fields of "+path, slices.Collect(maps.Keys(fields)), strings.Split(strings.TrimSuffix(taken, "none"), ", "))
		}
	}
}

func TestDocumentHasExactlyTheFieldsOfEachType(t *testing.T) {
	t.Parallel()
	schemas := testkit.Must(document())(t).Components.Schemas
	for _, value := range []any{
		wire.ScheduleRequest{}, wire.BatchRequest{}, wire.CancelRequest{}, wire.RescheduleRequest{}, wire.ActionRequest{}, wire.EraseRequest{},
		wire.EraseResult{}, wire.ErasePreview{}, wire.ErasedKey{}, wire.RawRecord{},
		wire.KindRequest{}, wire.Action{}, wire.ScheduleResult{}, wire.BatchResult{}, wire.ItemResult{}, wire.CancelResult{}, wire.Result{},
		wire.PauseResult{}, wire.Status{}, wire.Timeline{}, wire.Event{}, wire.StreamEvent{}, wire.Page{}, wire.Stats{}, wire.KindStats{},
		wire.Concern{},
		wire.CleaningPauseRequest{}, wire.CleaningPauseResult{}, wire.Storage{}, wire.Snoozed{}, wire.Bucket{}, wire.Problem{},
		wire.Next{}, wire.UpdateRequest{}, wire.RetryRequest{}, wire.SkipRequest{}, wire.SkipResult{}, wire.PreviewRequest{}, wire.PreviewResult{},
		wire.ComingTime{},
		wire.Recurrence{}, wire.Series{}, wire.SeriesPage{}, wire.TenantStats{}, wire.CancelAllRequest{}, wire.EraseAllRequest{}, wire.Operation{},
		wire.BulkRequest{}, wire.ActionRef{}, wire.BulkStopRequest{}, wire.BulkReport{}, wire.BulkLeft{}, wire.BulkItemLine{},
		wire.LookupRequest{}, wire.LookupResult{}, wire.KeySummary{}, wire.ActionSummary{},
		wire.Pending{}, wire.ImportRequest{}, wire.ImportResult{}, wire.ImportOutcome{},
		wire.AwaitResult{}, wire.ErrorGroups{}, wire.ErrorGroup{}, wire.FoundKeys{}, wire.FoundKey{},
		wire.IngestResult{}, wire.EventResult{}, wire.RuleResult{}, wire.SourceStats{}, wire.AsideEvent{},
		wire.OutboxStats{}, wire.UnrelayedRows{}, wire.OutboxPage{}, wire.OutboxRow{}, wire.DiscardRequest{}, wire.DiscardResult{},
		wire.Caller{}, wire.SubscriptionStats{}, wire.FailingEvent{},
		wire.ClaimRequest{}, wire.ClaimResult{}, wire.Job{}, wire.HeartbeatRequest{}, wire.HeartbeatResult{}, wire.JobStatus{},
		wire.FinishRequest{}, wire.FinishResult{}, wire.TimeResult{}, wire.BackupRequest{},
		wire.AdvanceRequest{}, wire.AdvanceResult{}, wire.FailedAttempt{}, wire.ResetRequest{}, wire.ResetResult{},
	} {
		goType := reflect.TypeOf(value)
		var all, required []string
		for _, field := range reflect.VisibleFields(goType) {
			if name, _, optional := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
				all = append(all, name)
				if !optional && goType != reflect.TypeFor[wire.ItemResult]() {
					required = append(required, name)
				}
			}
		}
		schema := schemas[goType.Name()].Value
		sameSet(t, "fields of "+goType.Name(), slices.Collect(maps.Keys(schema.Properties)), all)
		sameSet(t, "required fields of "+goType.Name(), schema.Required, required)
	}
	equal(t, "states", fmt.Sprint(schemas["State"].Value.Enum), fmt.Sprint(action.States()))
	for _, name := range []string{"Event", "StreamEvent"} {
		equal(t, "types of "+name, fmt.Sprint(schemas[name].Value.Properties["type"].Value.Enum), fmt.Sprint(action.EventTypes()))
	}
}

// A client that is generated from a closed schema refuses the answers of a later release.
func TestDocumentClosesRequestsAndLeavesAnswersOpen(t *testing.T) {
	t.Parallel()
	for name, schema := range testkit.Must(openapi3.NewLoader().LoadFromData(openAPI))(t).Components.Schemas {
		open := schema.Value.AdditionalProperties.Has
		isSent := strings.HasSuffix(name, "Request") || name == "Step"
		equal(t, name+" is closed", open != nil && !*open, isSent)
	}
}
