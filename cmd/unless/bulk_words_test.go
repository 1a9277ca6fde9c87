//go:build unix

package main

import (
	"net/http"
	"testing"

	"github.com/unless/unless/action"
)

func TestRetrySaysWhatEndsAWaitAndWhatThatReleases(t *testing.T) {
	t.Parallel()
	hook := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	s := serveConfigured(t, "[kinds.hook]\nwebhook = '"+hook.URL+"'\nretry_after = 'kind'\n", "--sync", "interval")
	s.do("schedule hook first --after 0s", 0)
	s.awaitState("hook", "first", action.StateRetrying)
	s.do("schedule hook second --after 0s", 0)

	s.do("retry hook second --now", 3, "not_found", "Retry-After", "run: unless resume hook")
	s.follow(s.do("retry --kind hook --dry-run", 0, "1 action is retrying"), "retry", 0, "1 action matched")
	lacks(t, s.do("retry --kind hook --key-prefix second", 0).output(), "--now")
	s.do("retry hook first --now", 0, "released")
	s.awaitState("hook", "second", action.StateRetrying)
	s.do("retry --kind hook --now", 0, "released")
	s.do("retry --help", 0, "Retry-After")
}

func TestCancelOfManyCountsAlikeWithAndWithoutAnOperation(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "gone="+answering(t, http.StatusGone))
	for _, c := range []struct {
		name, filter string
		code         int
	}{{"a", "--tag a", 3}, {"b", "--key-prefix b-", 0}} {
		s.do("schedule gone "+c.name+"-failed --after 0s --tag "+c.name, 0)
		s.do("schedule gone "+c.name+"-series --every 1h --tag "+c.name, 0)
		s.awaitState("gone", c.name+"-failed", action.StateFailed)
		s.do("cancel "+c.filter, c.code, c.name+"-failed is failed", "2 actions: 1 cancelled, 1 left, 1 series ended",
			"left: 1 has failed for good")
		s.do("cancel --force "+c.filter, 0, "stopped: gone "+c.name+"-failed is aborted", "1 action: 1 stopped")
	}
}
