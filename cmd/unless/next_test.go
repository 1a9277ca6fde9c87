//go:build unix

package main

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/unless/unless/action"
)

func TestCommandsSayWhatHoldsAnActionBackAndHowToEndThat(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	hook := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	s := serveConfigured(t, "[kinds.hook]\nwebhook = '"+hook.URL+"'\nretry_after = 'tenant'\n", "--sync", "interval")
	s.do("schedule hook first --after 0s --tenant acme", 0)
	s.awaitState("hook", "first", action.StateRetrying)
	s.do("resume hook --tenant zeta", 3, "not_found")

	held := s.do("schedule hook second --after 0s --tenant acme", 0, "Retry-After")
	s.follow(held, "resume", 0, "resumed: the wait of the tenant acme")
	s.awaitState("hook", "second", action.StateCompleted)

	s.do("pause hook", 0)
	s.follow(s.do("retry hook first --now", 0, "The kind hook is paused"), "resume", 0, "resumed: hook")
	s.awaitState("hook", "first", action.StateCompleted)
	s.do("cancel --tenant acme --force", 0, "2 already_ended")
}
