//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

// servePrices has a receiver that refuses a payload of 100 for good, until it is mended.
func servePrices(t *testing.T) (s *instance, mended *atomic.Bool) {
	mended = new(atomic.Bool)
	hook := handle(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "100" && !mended.Load() {
			w.WriteHeader(http.StatusGone)
		}
	})
	return serve(t, nil, "--sync", "interval", "--webhook", "price="+hook.URL, "--webhook", "other="+answering(t, http.StatusGone)), mended
}

func (s *instance) runTo(kind, key, payload string, state action.State) {
	s.t.Helper()
	s.on(kind, key, "schedule --after 0s --payload "+payload, 0)
	s.awaitState(kind, key, state)
}

func TestOnlyForceRetriesASupersededAction(t *testing.T) {
	t.Parallel()
	s, mended := servePrices(t)
	for _, key := range []string{"old-1", "old-2", "current"} {
		s.runTo("price", key, "100", action.StateFailed)
	}
	s.runTo("price", "old-1", "80", action.StateCompleted)
	s.runTo("price", "old-2", "80", action.StateCompleted)
	mended.Store(true)

	s.do("list price --state failed", 0, "failed (superseded)")
	s.do("retry --kind price --dry-run", 0, "superseded: price old-1", "1 action matched, 2 left out")
	s.do("retry --kind price --dry-run --force", 0, "3 actions matched")
	s.do("retry price old-1 --skip-superseded", 0, "superseded: price old-1 is failed")
	s.do("retry price old-1 --skip-superseded --force", 2, "only one of")
	s.do("retry price old-1 --yes --json", 3, `"outcome":"superseded"`)
	s.do("retry --kind price --yes", 0, "1 retried, 2 superseded", "Only --force")
	s.do("retry --kind price --skip-superseded --json", 0, `"outcomes":{"superseded":2}`)
	s.awaitState("price", "current", action.StateCompleted)
	lacks(t, s.do("list --key-prefix current", 0, "completed").output(), "410")
	lacks(t, s.do("show price current", 0, "recovered from").output(), "last error")

	s.follow(s.do("retry price old-1", 3, "superseded: price old-1 is failed"), "retry", 0, "retried: ")
	s.do("retry --kind price --force", 0, "1 action: 1 retried")
}

func TestAnErrorGroupPicksItsActionsAlone(t *testing.T) {
	t.Parallel()
	s, mended := servePrices(t)
	s.do("errors", 0, "No failed or retrying action")
	s.runTo("price", "a 1", "100", action.StateFailed)
	s.runTo("price", "a 2", "100", action.StateFailed)
	s.runTo("other", "b", "100", action.StateFailed)
	s.do("schedule other series --every 1h --tag x", 0)
	s.do("schedule other waits --after 1h --tag x", 0)

	told := s.do("errors", 0, "2 actions of price (2 failed)", "1 action of other", s.timeline("other", "b").Actions[0].LastError)
	lacks(t, s.follow(told, "list", 0, "a 1", "a 2").output(), "other")
	id := decoded[wire.ErrorGroups](s.do("errors other --json", 0)).Groups[0].ID
	s.do("cancel --tag x --force --error "+id, 3, "No action matched")
	s.follow(s.do("cancel --error "+id, 3, "1 left"), "cancel", 0, "1 action: 1 stopped")
	s.do("series --state active", 0, "every 1h")
	s.awaitState("other", "waits", action.StateWaiting)

	mended.Store(true)
	s.follow(s.run("errors", "--key-prefix", "a 2").expect(0), "retry", 0, "1 action: 1 retried")
	s.follow(told, "retry", 0, "retried: price 'a 1'")
}

func TestShowTellsWhatDecided(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule a early --after 1h", 0)
	lacks(t, s.do("cancel a early", 0).output()+s.do("list", 0).output()+s.do("show a early", 0).output(), "in 59m", "in 1h", "issued", "No process")
	s.on("a", " early\n", "show", 0, "without the white space", "#1 cancelled")
	s.on("a", " early", "cancel", 3)
	lacks(t, s.on("a", " early", "show", 0, "CancelRecorded", "issued").output(), "white space", "#1")

	due := time.Now()
	stamp := func(before time.Duration) string { return phrase.ExactInstant(due.Add(-before)) }
	s.post("schedule", fmt.Sprintf(`{"kind":"a","key":"close","at":%q,"issued_at":%q}`, stamp(0), stamp(2*time.Millisecond)), action.Scheduled)
	s.post("cancel", fmt.Sprintf(`{"kind":"a","key":"close","issued_at":%q}`, stamp(time.Millisecond)), action.Cancelled)
	_, history, _ := strings.Cut(s.do("show a close", 0).output(), "TaskCancelled")
	contains(t, history, "issued "+phrase.PreciseInstant(due.Add(-time.Millisecond))+", before the fire time")
}
