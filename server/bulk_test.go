package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// lastReport holds each line of an answer against the document, and returns the last.
func (r *rig) lastReport(got answer) (end wire.BulkReport) {
	r.t.Helper()
	if got.status != http.StatusOK {
		r.t.Fatalf("got status %d: %.300s", got.status, got.body)
	}
	schemas := testkit.Must(document())(r.t).Components.Schemas
	for line := range bytes.Lines(got.body) {
		if bytes.HasPrefix(line, []byte(`{"type":"item"`)) {
			checkAgainstSchema(r.t, schemas["BulkItemLine"].Value, line)
			continue
		}
		checkAgainstSchema(r.t, schemas["BulkReport"].Value, line)
		end = wire.BulkReport{}
		testkit.Check(r.t, json.Unmarshal(line, &end))
	}
	equal(r.t, "the last line", end.Type, wire.BulkEnd)
	return end
}

func countsOf(end wire.BulkReport) string {
	var parts []string
	add := func(count int, name string) {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", name))
		}
	}
	add(end.Cancelled, "cancelled")
	add(end.Skipped, "skipped")
	add(end.Stopped, "stopped")
	add(end.Ended, "ended")
	add(end.Retried, "retried")
	for _, left := range end.Causes {
		add(left.Count, string(left.Cause))
	}
	add(end.Errors, end.FirstError)
	return strings.Join(parts, ", ") + end.Unfinished
}

// bulkCommand sends the fields of a request, and checks the counts.
func (r *rig) bulkCommand(fields, want string) wire.BulkReport {
	r.t.Helper()
	end := r.lastReport(r.do(http.MethodPost, "/v1/bulk", `{"each":true,`+fields+`}`))
	equal(r.t, fields, countsOf(end), want)
	equal(r.t, "done", end.Done, end.Total)
	return end
}

// foreseenAndDone checks that a dry run and the command have the same counts.
func (r *rig) foreseenAndDone(fields, want string) wire.BulkReport {
	r.t.Helper()
	dry := r.bulkCommand(fields+`,"dry_run":true`, want)
	return r.bulkCommand(fields+`,"as_of":"`+dry.AsOf+`"`, want)
}

func (r *rig) scheduleFields(kind, key, fields string) wire.ScheduleResult {
	r.t.Helper()
	return post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,%s}`, kind, key, fields))
}

func (r *rig) statesOfKey(kind, key string) string {
	r.t.Helper()
	timeline := r.timeline(kind, key)
	states := showAll(timeline.Actions, func(a wire.Action) string { return string(a.State) })
	if timeline.Series != nil {
		states = append(states, "series "+string(timeline.Series.State))
	}
	return strings.Join(states, ", ")
}

func TestBulkCancelMeansTheSameWithAndWithoutAnOperation(t *testing.T) {
	t.Parallel()
	for filter, durable := range map[string]bool{`{"tag":"t"}`: true, `{"tag":"t","key_prefix":"k"}`: false} {
		t.Run(filter, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Config{}, atRoot)
			r.handle("good")
			r.handleFailing("bad")
			flaky := testkit.Must(r.server.kind("flaky"))(t)
			testkit.Check(t, flaky.Handle(func(context.Context, *job) error { return errors.New("down") }))
			for _, kind := range []string{"good", "bad", "flaky"} {
				r.scheduleFields(kind, "k-fired", `"after":"1s","tags":["t"],"payload":1`)
			}
			r.Advance(time.Second)
			r.scheduleFields("good", "k-gone", `"after":"1h","tags":["t"]`)
			post[wire.CancelResult](r, "/v1/cancel", `{"kind":"good","key":"k-gone"}`)
			r.scheduleFields("good", "k-waits", `"after":"1h","tags":["t"]`)
			r.scheduleFields("good", "k-series", `"every":"1h","tags":["t"]`)
			r.scheduleFields("good", "k-series", `"after":"9h","mode":"add"`)

			cancel := `"command":"cancel","filter":` + filter
			end := r.foreseenAndDone(cancel, "2 cancelled, 1 ended, 1 needs_force, 1 parked")
			equal(t, "has an operation", end.Operation != "", durable)
			equal(t, "the series' key", r.statesOfKey("good", "k-series"), "cancelled, waiting, series ended")
			r.foreseenAndDone(cancel+`,"force":true`, "2 stopped")
			equal(t, "the retrying one", r.statesOfKey("flaky", "k-fired"), "aborted")
			r.foreseenAndDone(cancel+`,"force":true`, "")
		})
	}
}

func TestBulkLeavesWhatBeganToMatchAfterTheDryRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for kind, filter := range map[string]string{"a": `{"kind":"a"}`, "b": `{"tag":"b"}`} {
		tags := `,"tags":["` + kind + `"]`
		r.scheduleFields(kind, "stays", `"after":"1h"`+tags)
		r.scheduleFields(kind, "replaced", `"after":"1h"`+tags)
		r.scheduleFields(kind, "debounced", `"after":"1h","mode":"debounce"`+tags)
		cancel := `"command":"cancel","filter":` + filter
		dry := r.bulkCommand(cancel+`,"dry_run":true`, "3 cancelled")
		r.scheduleFields(kind, "replaced", `"after":"2h"`+tags)
		r.Advance(time.Second)
		r.scheduleFields(kind, "debounced", `"after":"1h","mode":"debounce"`+tags)
		r.scheduleFields(kind, "series", `"every":"1h"`+tags)
		r.bulkCommand(cancel+`,"as_of":"`+dry.AsOf+`"`, "2 cancelled, 3 later")
		equal(t, "the replacement", r.statesOfKey(kind, "replaced"), "cancelled, waiting")
		equal(t, "the debounce", r.statesOfKey(kind, "debounced"), "cancelled")
		equal(t, "the new series", r.statesOfKey(kind, "series"), "waiting, series active")
	}

	r.handleFailing("bad")
	r.schedule("bad", "early", time.Second, `1`)
	r.schedule("bad", "late", time.Minute, `1`)
	r.Advance(time.Second)
	clear := `"command":"cancel","force":true,"filter":{"kind":"bad","state":["failed"]}`
	dry := r.bulkCommand(clear+`,"dry_run":true`, "1 stopped")
	r.Advance(time.Minute)
	r.bulkCommand(clear+`,"as_of":"`+dry.AsOf+`"`, "1 stopped, 1 later")
	equal(t, "the one that failed since", r.statesOfKey("bad", "late"), "failed")
}

func TestBulkByIDsCountsOnlyWhatItChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	refs := []wire.ActionRef{{Kind: "a", Key: "unknown", ID: "x"}}
	for key, fields := range map[string]string{"plain": `"after":"1h"`, "replaced": `"after":"1h"`, "series": `"every":"1h"`} {
		ref := wire.ActionRef{Kind: "a", Key: key, ID: r.scheduleFields("a", key, fields).Action.ID}
		refs = append(refs, ref, ref)
	}
	r.scheduleFields("a", "replaced", `"after":"2h"`)
	cancel := `"command":"cancel","actions":` + string(testkit.Must(json.Marshal(refs))(t))
	const want = "2 cancelled, 1 skipped, 1 already_ended, 1 replaced"
	r.bulkCommand(cancel+`,"dry_run":true`, want)
	r.bulkCommand(cancel, want)
	equal(t, "the series", r.statesOfKey("a", "series"), "cancelled, waiting, series active")

	r.foreseenAndDone(`"command":"cancel","filter":{"key_prefix":"series","due_from":"now"}`,
		"1 cancelled, 1 skipped, 1 series_goes_on")
	r.foreseenAndDone(`"command":"cancel","filter":{"key_prefix":"series","state":["waiting"]}`, "1 cancelled, 1 ended")
}

func TestBulkRetryKeepsTheOrderOfAKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleFailing("bad")
	var refs []wire.ActionRef
	for i, id := range []string{"first", "second", "third"} {
		r.scheduleFields("bad", "k", fmt.Sprintf(`"after":"%ds","mode":"add","id":%q,"payload":1`, i+1, id))
		refs = append([]wire.ActionRef{{Kind: "bad", Key: "k", ID: id}}, refs...)
	}
	r.schedule("bad", "price", time.Second, `100`)
	r.Advance(time.Minute)
	r.schedule("bad", "price", time.Second, `80`)
	r.Advance(time.Minute)

	r.foreseenAndDone(`"command":"retry","filter":{}`, "4 retried, 1 superseded")
	r.Advance(time.Minute)
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"bad"}`)
	end := r.bulkCommand(`"command":"retry","actions":`+string(testkit.Must(json.Marshal(refs))(t)), "3 retried")
	if end.Next == nil || end.Next.Resume == nil {
		t.Errorf("the answer does not offer to resume the kind: %+v", end.Next)
	}
	var order []string
	for _, event := range r.timeline("bad", "k").Events {
		if event.Type == action.TaskRetried {
			order = append(order, event.ActionID)
		}
	}
	equal(t, "the retries", strings.Join(order, " "), "first second third first second third")
}

// heldWriter blocks the first line about an action, and so the run, until it is let go.
type heldWriter struct {
	http.ResponseWriter
	hold func()
}

func (w heldWriter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(`"type":"item"`)) {
		w.hold()
	}
	return w.ResponseWriter.Write(p)
}

func (w heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestBulkGoesOnWithoutItsCallerUnlessItIsStopped(t *testing.T) {
	t.Parallel()
	const count = wire.MaxPageSize + 1
	stopped, served := make(chan struct{}), make(chan struct{}, 2)
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			until := request.Context().Done()
			switch request.Header.Get("Hold") {
			case "":
				s.ServeHTTP(w, request)
				return
			case "until stopped":
				until = stopped
			}
			s.ServeHTTP(heldWriter{w, sync.OnceFunc(func() { <-until })}, request)
			served <- struct{}{}
		})
	})
	var items []string
	for i := range count - 1 {
		items = append(items, fmt.Sprintf(`{"kind":"a","key":"k%d","after":"1h"}`, i))
	}
	post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[`+strings.Join(items, ",")+`]}`)
	r.scheduleFields("a", "k999", `"after":"2h","mode":"add"`) // Its key is on two pages.
	const cancel = `"command":"cancel","filter":{"kind":"a"}`
	r.bulkCommand(cancel+`,"dry_run":true`, fmt.Sprint(count, " cancelled"))

	response := r.open(http.MethodPost, "/v1/bulk", strings.NewReader(`{"each":true,`+cancel+`}`), "Hold", "until stopped")
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	var report wire.BulkReport
	for i := 0; lines.Scan(); i++ {
		testkit.Check(t, json.Unmarshal(lines.Bytes(), &report))
		if i == 0 {
			post[wire.Status](r, "/v1/bulk/stop", `{"id":"`+report.ID+`"}`)
			close(stopped)
		}
	}
	<-served
	if !strings.Contains(report.Unfinished, "asked to stop") || report.Cancelled == count {
		t.Fatalf("a stop gave %+v", report)
	}
	r.bulkCommand(cancel+`,"dry_run":true`, fmt.Sprint(count-report.Cancelled, " cancelled"))

	leaving := r.open(http.MethodPost, "/v1/bulk", strings.NewReader(`{"each":true,`+cancel+`}`), "Hold", "until left")
	testkit.Check(t, leaving.Body.Close())
	<-served
	r.bulkCommand(cancel+`,"dry_run":true`, "")
}

func TestBulkRefusesWhatCouldWidenIt(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	for _, kind := range []string{"mine", "theirs"} {
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", `{"kind":"`+kind+`","key":"k","every":"1h","tags":["t"]}`)
	}
	for fields, want := range map[string][2]string{
		`"force":true`:                             {"filter", "is needed"},
		`"filter":null`:                            {"filter", "is needed"},
		`"filter":{}`:                              {"all", "every kind"},
		`"filter":{"state":["waiting"]}`:           {"all", "every kind"},
		`"filter":{"kind":"mine","tag":""}`:        {"filter", "not empty"},
		`"filter":{"kind":"mine","tenant":null}`:   {"filter", "not empty"},
		`"filter":{"kind":"mine","state":[]}`:      {"filter", "not empty"},
		`"filter":{"kind":"mine","tga":"t"}`:       {"filter", "unknown field"},
		`"filter":{"kind":"mine","state":["new"]}`: {"state", "one of"},
		`"filter":{"kind":"mine"},"as_of":"x"`:     {"as_of", "dry run"},
		`"filter":{"kind":"mine"},"as_of":""`:      {"as_of", "empty"},
		`"filter":{"kind":"mine"},"actions":[]`:    {"filter", "both"},
		`"actions":[{"kind":"mine","key":"k"}]`:    {"actions", "id is missing"},
	} {
		r.refused(r.as("admin", "/v1/bulk", `{"command":"cancel",`+fields+`}`), http.StatusBadRequest, want[0], want[1])
	}
	as := func(token, fields string) wire.BulkReport {
		return r.lastReport(r.as(token, "/v1/bulk", `{"command":"cancel",`+fields+`}`))
	}
	equal(t, "needs all", as("read", `"filter":{},"dry_run":true`).NeedsAll, true)
	equal(t, "a state that has ended", countsOf(as("admin", `"filter":{"kind":"mine","state":["completed"]}`)), "")
	equal(t, "a limited token", countsOf(as("limited", `"filter":{"tag":"t"}`)), "1 cancelled, 1 ended")
	equal(t, "the other kind", countsOf(as("admin", `"filter":{},"all":true`)), "1 cancelled, 1 ended")
}
