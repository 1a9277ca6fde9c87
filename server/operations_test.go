package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestCancelAllReachesWhatItsSelectorAndStampCover(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	cancelAll := func(fields, outcomes, waiting string) wire.Operation {
		t.Helper()
		operation := post[wire.Operation](r, "/v1/cancel/all", "{"+fields+"}")
		equal(t, fields, fmt.Sprint(operation.Done, operation.Outcomes), "true map["+outcomes+"]")
		equal(t, "waiting after "+fields, r.listedKeys("/v1/actions?state=waiting"), waiting)
		return operation
	}
	cancelAll(`"tenant": "north", "issued_at": "2029-12-31T23:59:00Z", "wait": true`, "", "abcdef")
	const fields = `"tag": "patient:7", "kind": "remind", "reason": "moved away", "wait": "20s"`
	first := cancelAll(fields, "cancelled:2", "bcdf")
	events := r.timeline("remind", "a").Events
	equal(t, "the reason", events[len(events)-1].Reason, "moved away")
	equal(t, "the series", r.listedKeys("/v1/series?state=ended"), "e")

	r.Advance(150 * time.Second)
	again := cancelAll(fields+`, "issued_at": "`+first.IssuedAt.Format(time.RFC3339Nano)+`"`, "cancelled:2", "bcdf")
	equal(t, "the repeated operation", fmt.Sprint(again), fmt.Sprint(first))
	equal(t, "the operation when asked for", fmt.Sprint(get[wire.Operation](r, "/v1/operation?id="+first.ID)), fmt.Sprint(first))

	cancelAll(`"tenant": "south", "wait": true`, "too_late:1", "bcdf")
	post[wire.Operation](r, "/v1/cancel/all", `{"tenant": "south", "force": true, "wait": true}`)
	equal(t, "waiting after force", r.listedKeys("/v1/actions?state=waiting"), "cdf")
}

func TestEraseAllFinishesAfterItsAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	operation := post[wire.Operation](r, "/v1/erase/all", `{"tenant": "north", "kind": "remind", "wait": false}`)
	testkit.Eventually(t, "the operation is done", func() bool {
		operation = get[wire.Operation](r, "/v1/operation?id="+operation.ID)
		return operation.Done
	})
	equal(t, "the outcomes", fmt.Sprint(operation.Outcomes), "map[erased:3]")
	equal(t, "the actions left", r.listedKeys("/v1/actions?"), "bdf")
	equal(t, "the series left", r.listedKeys("/v1/series?tenant=north"), "f")
	equal(t, "kinds in the stats", len(get[wire.Stats](r, "/v1/stats").Kinds), 2)
}

func TestAWaitThatEndsFirstAnswersWithTheOperationSoFar(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	started, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	kind := testkit.Must(r.server.kind("remind"))(t)
	testkit.Check(t, kind.Handle(func(context.Context, *job) error {
		close(started)
		<-release
		return nil
	}))
	testkit.Must(kind.Schedule(t.Context(), "a", nil, scheduler.After(0), scheduler.Tags("patient:7")))(t)
	<-started
	const request = `{"tag": "patient:7", "issued_at": "2030-01-01T12:00:01Z", "wait": %q}`
	short := post[wire.Operation](r, "/v1/erase/all", fmt.Sprintf(request, "50ms"))
	equal(t, "done while the handler runs", short.Done, false)

	// The client gives up before this wait would end.
	r.stop()
	stopping := post[wire.Operation](r, "/v1/erase/all", fmt.Sprintf(request, "60s"))
	equal(t, "the answer of a server that is stopping", fmt.Sprint(stopping.ID, stopping.Done), fmt.Sprint(short.ID, false))
}

func TestBadOperationsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	for _, path := range []string{"/v1/cancel/all", "/v1/erase/all"} {
		for _, c := range []struct{ fields, field, cause string }{
			{``, "tag", "tenant"},
			{`"tag": "", "kind": "remind"`, "tag", "tenant"},
			{`"tag": null, "tenant": ""`, "tag", "tenant"},
			{`"tag": "patient:7", "tenant": "north"`, "tag", "tenant"},
			{`"tag": "` + strings.Repeat("a", 129) + `"`, "tag", "128"},
			{`"tenant": "north", "kind": ""`, "kind", "must not be empty"},
			{`"tenant": "north", "kind": "a.*"`, "kind", ""},
			{`"tenant": "north", "key": "a"`, "key", "unknown"},
			{`"tenant": "north", "issued_at": "2100-01-01T00:00:00Z"`, "issued_at", ""},
			{`"tenant": "north", "wait": "61s"`, "wait", "60s"},
			{`"tenant": "north", "wait": "-1s"`, "wait", "60s"},
			{`"tenant": "north", "wait": 5`, "wait", "duration"},
		} {
			r.refused(r.do(http.MethodPost, path, "{"+c.fields+"}"), http.StatusBadRequest, c.field, c.cause)
		}
	}
	r.refused(r.do(http.MethodPost, "/v1/erase/all", `{"tenant": "north", "force": true}`), http.StatusBadRequest, "force", "unknown")
	r.Advance(time.Second)
	equal(t, "waiting", r.listedKeys("/v1/actions?state=waiting"), "abcdef")

	r.refused(r.do(http.MethodGet, "/v1/operation", ""), http.StatusBadRequest, "id", "missing")
	r.refused(r.do(http.MethodGet, "/v1/operation?id="+strings.Repeat("a", 5000), ""), http.StatusBadRequest, "id", "bytes")
	for _, id := range []string{"unknown", "*", "a.%3E", "a+b"} {
		equal(t, "the code", r.refused(r.do(http.MethodGet, "/v1/operation?id="+id, ""), http.StatusNotFound, "", "no operation").Code, wire.CodeNotFound)
	}
}
