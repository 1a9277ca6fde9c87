//go:build unix

package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// wantKeys checks which keys have an action that a list's flags match.
func (s *instance) wantKeys(flags, want string) {
	s.t.Helper()
	var keys []string
	for _, listed := range decoded[wire.Page](s.do("list --json "+flags, 0)).Actions {
		keys = append(keys, listed.Key)
	}
	if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), " "); got != want {
		s.t.Fatalf("list %s has %q, want %q", flags, got, want)
	}
}

func clinics(t *testing.T, args ...string) *instance {
	s := serve(t, nil, append(args, "--sync", "interval")...)
	s.do("schedule remind a --after 1h --tenant north --tag patient:7 --tag a,b --payload 1", 0)
	s.do("schedule remind a --after 2h --mode add", 0)
	s.do("schedule bill b --after 1h --tenant south --tag patient:7", 0)
	s.do("schedule remind c --after 1h --tenant north --tag patient:8", 0)
	s.do("schedule report d --cron @yearly --tenant north --tag patient:7", 0)
	return s
}

func TestTenantsAndTagsAreShownAndFilter(t *testing.T) {
	t.Parallel()
	s := clinics(t)
	s.do("show remind a", 0, "tenant        north", "tags          a,b patient:7", "tenant north, tags a,b patient:7")
	s.do("show report d", 0, "  tenant   north\n  tags     patient:7\n")
	s.wantKeys("--tag patient:7", "a b d")
	s.wantKeys("--tag a,b", "a")
	s.wantKeys("--tag patient:7 --tenant north", "a d")
	s.do("series --tag patient:8", 0, "No series matches")
	s.do("series --tenant north --state active,paused", 0, "report")
	s.do("series --state active --state paused", 0, "report")

	// Beside another filter, a label must not reach the rest of a key.
	s.do("cancel --tag patient:7 --tenant north", 0, "2 actions: 2 cancelled, 1 series ended")
	s.wantKeys("--state cancelled", "a d")
	s.wantKeys("--state waiting", "a b c")
	s.wantKeys("--tag a,b --state waiting,cancelled", "a")
	s.wantKeys("--tenant north --state cancelled,waiting", "a c d")
	s.wantKeys("--state waiting --state cancelled", "a b c d")

	s.run("schedule", "idle", "e", "--after", "0s", "--tenant", "east\x1b[2J", "--tag", "x\x1b[2J").expect(0)
	testkit.Eventually(t, "the tenant has a backlog", func() bool { return strings.Contains(s.do("stats", 0).output(), "TENANT") })
	shown := s.do("stats", 0, `idle  $'east\x1b[2J'  1`).output() + s.do("show idle e", 0, `$'x\x1b[2J'`).output()
	lacks(t, shown, "\x1b")
}

func TestRetryByTenant(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "gone="+answering(t, http.StatusGone))
	for _, name := range []string{"north", "south"} {
		s.do("schedule gone "+name+" --after 0s --tenant "+name, 0)
		s.awaitState("gone", name, action.StateFailed)
	}
	lacks(t, s.do("retry --tenant north --state failed,compensation_failed", 0, "1 action: 1 retried").output(), "south")
}
