package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// scheduleClinics makes four actions and two series, which are due in the order of their keys.
func (r *rig) scheduleClinics() {
	for _, body := range []string{
		`"kind": "remind", "key": "a", "after": "1m", "tenant": "north", "tags": ["visit:1", "patient:7", "visit:1"]`,
		`"kind": "invoice", "key": "b", "after": "2m", "tenant": "south", "tags": ["patient:7"]`,
		`"kind": "remind", "key": "c", "after": "3m", "tenant": "north"`,
		`"kind": "remind", "key": "d", "after": "4m", "tenant": null, "tags": []`,
		`"kind": "remind", "key": "e", "every": "1h", "tenant": "north", "tags": ["patient:7"]`,
		`"kind": "invoice", "key": "f", "every": "2h", "tenant": "north"`,
	} {
		post[wire.ScheduleResult](r, "/v1/schedule", "{"+body+"}")
	}
}

// listedKeys reads a list of actions or series one to a page.
func (r *rig) listedKeys(target string) (keys string) {
	r.t.Helper()
	type page struct {
		Actions, Series []struct{ Key string }
		NextCursor      string `json:"next_cursor"`
	}
	for cursor := ""; len(keys) < 20; {
		got := get[page](r, target+"&limit=1&cursor="+cursor)
		for _, item := range append(got.Actions, got.Series...) {
			keys += item.Key
		}
		if cursor = got.NextCursor; cursor == "" {
			break
		}
	}
	return keys
}

func TestTenantsAndTagsAreShownListedAndCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	timeline, tags := r.timeline("remind", "a"), action.NewTags("patient:7", "visit:1")
	equal(t, "the action's labels", fmt.Sprint(timeline.Actions[0].Tenant, timeline.Actions[0].Tags), fmt.Sprint("north", tags))
	equal(t, "the event's labels", fmt.Sprint(timeline.Events[0].Tenant, timeline.Events[0].Tags), fmt.Sprint("north", tags))
	equal(t, "the listed tags", get[wire.Page](r, "/v1/actions?tenant=north").Actions[0].Tags, tags)
	series := get[wire.SeriesPage](r, "/v1/series?").Series[0]
	equal(t, "the series' labels", fmt.Sprint(series.Tenant, series.Tags), `north["patient:7"]`)

	post[wire.CancelResult](r, "/v1/cancel", `{"kind": "remind", "key": "c"}`)
	post[wire.PauseResult](r, "/v1/pause", `{"kind": "invoice", "key": "f"}`)
	for target, want := range map[string]string{
		"actions?tag=patient:7":                                        "abe",
		"actions?tag=patient":                                          "",
		"actions?tag=north":                                            "",
		"actions?tag=patient:7&tenant=north":                           "ae",
		"actions?tag=patient:7&kind=invoice":                           "b",
		"actions?tenant=north&key_prefix=c":                            "c",
		"actions?kind=remind&state=cancelled,failed":                   "c",
		"actions?kind=remind&state=cancelled&state=waiting,waiting":    "acde",
		"actions?kind=remind&tenant=north&state=waiting&state=started": "ae",
		"series?tenant=north":                                          "ef",
		"series?tenant=north&kind=invoice":                             "f",
		"series?tenant=north&state=active":                             "e",
		"series?tenant=north&key_prefix=f":                             "f",
		"series?tag=patient:7":                                         "e",
		"series?tag=patient:7&tenant=south":                            "",
	} {
		equal(t, target, r.listedKeys("/v1/"+target), want)
	}

	r.Advance(90 * time.Second)
	kinds := get[wire.Stats](r, "/v1/stats").Kinds
	equal(t, "the tenants of each kind", fmt.Sprint(kinds[0].Tenants, kinds[1].Tenants), "[] [{north 1 30s}]")
}

func TestBadLabelsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	long := strings.Repeat("é", 65)
	for _, c := range []struct{ fields, field, cause string }{
		{`"tenant": 7`, "tenant", "must be a string"},
		{`"tenant": "` + long + `"`, "tenant", "128"},
		{`"tags": "a"`, "tags", "must be an array"},
		{`"tags": ["a", null]`, "tags", "only strings"},
		{`"tags": [""]`, "tags", "not 0"},
		{`"tags": ["\ud800"]`, "tags", "surrogate"},
		{`"tags": ["` + long + `"]`, "tags", "128"},
		{`"tags": ["1", "2", "3", "4", "5", "6", "7", "8", "9"]`, "tags", "the limit is 8"},
	} {
		r.refused(r.do(http.MethodPost, "/v1/schedule", `{"kind": "remind", "key": "a", "after": "1m", `+c.fields+`}`), http.StatusBadRequest, c.field, c.cause)
	}
	equal(t, "events written", len(r.timeline("remind", "a").Events), 0)
	for _, c := range []struct{ target, field, cause string }{
		{"actions?tag=a&tag=b", "tag", "twice"},
		{"actions?tag=" + strings.Repeat("a", 129), "tag", "128"},
		{"series?tenant=" + strings.Repeat("a", 129), "tenant", "128"},
		{"actions?state=waiting,done", "state", `not "done"`},
		{"actions?state=waiting,", "state", `not ""`},
		{"series?state=active&state=paused", "state", "twice"},
	} {
		r.refused(r.do(http.MethodGet, "/v1/"+c.target, ""), http.StatusBadRequest, c.field, c.cause)
	}
}

func TestBaggageOfARequestYieldsToThatOfAMiddleware(t *testing.T) {
	t.Parallel()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/schedule", nil)
	request.Header.Set("Baggage", "from=header")
	equal(t, "the baggage", baggage.FromContext(traced(request)).String(), "from=header")
	request = request.WithContext(baggage.ContextWithBaggage(t.Context(), testkit.Must(baggage.Parse("from=middleware"))(t)))
	equal(t, "the baggage behind a middleware", baggage.FromContext(traced(request)).String(), "from=middleware")
}
