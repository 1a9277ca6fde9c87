//go:build unix

package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func TestACancelTellsOfTheActionsThatItSpared(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	second := time.Now().Add(-time.Minute).Truncate(time.Second)
	stamp := second.Add(300 * time.Millisecond).Format(time.RFC3339Nano)
	for key, after := range map[string]string{"ahead": "1h", "overdue": "1s"} {
		s.run("schedule", "expire", key, "--id", "first", "--after", after, "--issued-at", stamp).expect(0)
		cancel := []string{"cancel", "expire", key, "--issued-at", second.Format(time.RFC3339)}
		result := decoded[wire.CancelResult](s.run(append(cancel, "--json")...).expect(3))
		if result.Outcome != action.Registered || len(result.Spared) != 1 || result.Spared[0].ID != "first" {
			t.Fatalf("got %+v", result)
		}
		s.run("cancel", "expire", key, "--id", "other").expect(3, "spared: ", "another id")
		told := s.run(cancel...).expect(3, "registered", "spared: expire "+key+" is waiting", "after this cancel")
		lacks(t, told.output(), "nothing to cancel")

		_, advice, _ := strings.Cut(told.stderr.String(), "run: unless ")
		s.run(append(strings.Fields(advice), "--json")...).expect(0, `{"outcome":"cancelled"`, `"spared":[]`)
	}
}

func TestAReceiverThatKeepsAskingForTimeCanBeSeen(t *testing.T) {
	t.Parallel()
	var recovered atomic.Bool
	hook := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		if !recovered.Load() {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	s := serve(t, nil, "--sync", "interval", "--webhook", "expire="+hook.URL)
	s.post("schedule", `{"kind":"expire","key":"res-1","after":"0s"}`, action.Scheduled)
	const cause = "answered 503 Service Unavailable"
	s.await(cause)
	s.awaitIndex()
	s.run("show", "expire", "res-1").expect(0, "snoozed since", "snooze cause", "reason: snooze, cause: webhook", cause)
	s.run("list").expect(0, "snoozed for ", cause)
	s.run("stats").expect(0, "Snoozed: 1 action of expire; the longest is res-1, for ", cause)

	recovered.Store(true)
	s.awaitState("expire", "res-1", action.StateCompleted)
	s.awaitIndex()
	lacks(t, s.run("show", "expire", "res-1").expect(0).output(), "snoozed since", "snooze cause", "error")
	lacks(t, s.run("list").expect(0).output()+s.run("stats").expect(0).output(), "noozed", cause)
}
