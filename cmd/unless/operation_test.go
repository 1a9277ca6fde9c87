//go:build unix

package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

func TestCancelByTagOrTenantIsAnOperation(t *testing.T) {
	t.Parallel()
	s := clinics(t)
	s.do("cancel --tag patient:7 --dry-run", 0, "matched: the series of report d", "3 actions matched, 1 series would end")
	s.do("cancel --tag patient:7 --dry-run --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Hour)), 0, "0 actions matched, 4 left")
	s.wantKeys("--state cancelled", "")

	s.do("cancel bill --tag patient:7", 0, "done: operation", "1 cancelled")
	s.wantKeys("--state cancelled", "b")

	begun := decoded[wire.Operation](s.do("cancel --tenant north --reason closed --no-wait --json", 0))
	s.do("operation "+begun.ID, 0, "done: operation "+begun.ID, "3 cancelled")
	again := decoded[wire.Operation](s.do("cancel --tenant north --reason closed --json --issued-at "+phrase.ExactInstant(begun.IssuedAt), 0))
	if again.ID != begun.ID || !again.Done || again.Outcomes[action.Cancelled] != 3 {
		t.Errorf("the repeat of %+v gave %+v", begun, again)
	}
	s.wantKeys("--state waiting", "a")
	s.do("show remind c", 0, "reason: closed")
	s.do("series --state ended", 0, "report")

	s.do("cancel --tag nobody", 3, "nothing matched")
	s.do("operation 0123", 3, "not_found")
}

func TestCancelByTagNeedsForceForWhatHasFired(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "gone="+answering(t, http.StatusGone))
	s.do("schedule gone k --after 0s --tag x", 0)
	s.awaitState("gone", "k", action.StateFailed)
	s.do("cancel --tag x", 3, "1 left", "add --force")
	s.do("cancel --tag x --force", 0, "1 stopped")
}

// A real operation ends too soon to be watched, so a stand-in for the HTTP server answers here.
func TestALongOperationShowsProgressAndOutlivesAnInterrupt(t *testing.T) {
	t.Parallel()
	var cancelled atomic.Int64
	cancelled.Store(5)
	server := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"op-1","done":false,"outcomes":{"cancelled":%d}}`, cancelled.Load())
	})
	env := []string{"UNLESS_SERVER=" + server.URL}
	launch(t, env, "", "operation", "op-1", "--no-wait").expect(0, "running: operation op-1: 5 cancelled so far")
	p := launch(t, env, "", "cancel", "--tag", "x")
	p.await("running: 5 cancelled so far")
	cancelled.Store(9)
	p.await("running: 9 cancelled so far")
	p.signal(syscall.SIGINT).expect(1, "interrupted", "run: unless operation op-1")
	if result := p.stdout.String(); result != "" {
		t.Errorf("progress went to standard output: %q", result)
	}
}
