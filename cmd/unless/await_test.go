//go:build unix

package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/unless/unless/internal/wire"
)

func TestAwaitSaysByItsExitCodeWhatBecameOfTheAction(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval",
		"--webhook", "send="+answering(t, http.StatusOK), "--webhook", "gone="+answering(t, http.StatusGone))
	early := s.run("await", "send", "a")
	early.await("on record yet")
	s.do("schedule send a --after 0s", 0)
	early.expect(0, "done: send a is completed")

	s.do("schedule gone a --after 0s", 0)
	s.do("await gone a", 3, "is failed", "error:", "410")

	s.do("schedule send b --after 1h --id mine", 0)
	if result := decoded[wire.AwaitResult](s.do("await send b --timeout 50ms --json", 4)); result.Done || result.Action.ID != "mine" {
		t.Errorf("got %+v", result)
	}
	s.do("await send b --id other --timeout 0s", 4, "no such action")
	s.do("await send b --timeout -1s", 2, "--timeout")
	s.do("erase send b", 0)
	s.do("await send b", 3, "not_found", "erased")
}

func TestAwaitOutlastsARestart(t *testing.T) {
	t.Parallel()
	flags := []string{"--sync", "interval", "--data", t.TempDir()}
	s := serve(t, nil, flags...)
	waiting := s.run("await", "send", "a")
	waiting.await("on record yet")
	s.signal(syscall.SIGTERM).expect(0)
	waiting.await("Trying again")

	s = serve(t, nil, append(flags, "--listen", strings.TrimPrefix(s.url, "http://"))...)
	s.do("schedule send a --after 1h", 0)
	s.do("cancel send a", 0)
	waiting.expect(3, "done: send a is cancelled")
}
