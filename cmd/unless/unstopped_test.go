//go:build unix

package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
)

func TestACancelThatLeavesItsActionRunningExitsWith3(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	ago := func(d time.Duration) string { return " --issued-at " + phrase.ExactInstant(time.Now().Add(-d)) }
	s.do("schedule expire old --after 2h --tag x"+ago(time.Hour), 0)
	s.do("schedule expire new --after 1h --tag x", 0)
	s.do("schedule expire both --after 2h"+ago(time.Hour), 0)
	s.do("schedule expire both --after 2h --mode add", 0)
	s.do("schedule report r --every 1h --tenant north --tag y", 0)
	s.do("schedule report r --after 9h --mode add --tenant north", 0)
	s.do("schedule report alone --every 1h --tenant north --tag w", 0)
	s.do("schedule report idle --every 1h --tenant north --tag z", 0)
	s.do("schedule report idle --after 9h --mode add --tenant north", 0)
	s.do("pause report idle", 0)

	for line, want := range map[string]string{
		"cancel expier new":                    "nothing to cancel",
		"cancel expire nwe --json":             `"registered"`,
		"cancel expier new --seal":             "nothing to cancel",
		"cancel expire new --id typo":          "will still run",
		"cancel expire new" + ago(time.Minute): "after this cancel",
		// These cancel one action, and spare another.
		"cancel expire both" + ago(time.Minute): "after this cancel",
		"cancel --tag x" + ago(time.Minute):     "expire new is waiting",

		"cancel --kind expier":                         "No action matched",
		"cancel --kind expire --key-prefix q":          "No action matched",
		"cancel --tag x --kind expier":                 "nothing matched",
		"cancel --key-prefix alone" + ago(time.Minute): "will still run",
		"erase --tag typo":                             "nothing matched",
		"pause expier":                                 "no actions of that kind",
		"resume expier --json":                         "no actions of that kind",
	} {
		s.do(line, 3, want)
	}
	s.wantKeys("--kind expire --state waiting", "both new")
	s.do("cancel --tenant north --tag w --dry-run", 0, "1 series would end")
	s.do("cancel --tenant north --tag w", 0, "ended: the series of report alone")
	// A series ends without the other actions of its key.
	s.do("cancel --tenant north --tag y", 0, "ended: the series of report r")
	s.do("cancel --tenant north --tag z --json", 0, `"series_ended":[{"kind":"report","key":"idle"}]`)
	s.wantKeys("--kind report --state waiting", "idle r")
}

func TestACancelTellsOfAnActionThatIsRetrying(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "flaky="+handle(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3000")
		w.WriteHeader(http.StatusServiceUnavailable)
	}).URL)
	s.do("schedule flaky k --after 2h --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Hour)), 0)
	s.do("schedule flaky k --after 0s --mode add", 0)
	s.awaitState("flaky", "k", action.StateRetrying)
	s.do("cancel flaky k --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Minute)), 3, "cancelled: ", "is retrying")

	s.do("schedule flaky other --after 1h", 0)
	s.follow(s.do("cancel --kind flaky", 3, "1 cancelled", "flaky k is retrying"), "cancel", 0, "1 stopped")
}

func TestACancelInEveryKindMustBeConfirmed(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule expire a --after 1h", 0)
	s.do("schedule report b --every 1h", 0)
	for _, line := range []string{"cancel --state waiting", "cancel --due-from now --json"} {
		lacks(t, s.do(line, 2, "every kind", "add --yes").output(), "results")
	}
	s.do("cancel --state waiting --dry-run", 0, "2 actions matched, 1 series would end")
	s.do("cancel --state waiting --yes", 0, "2 cancelled, 1 series ended")
}

func TestNoRepeatedFlagIsDropped(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	for _, key := range []string{"a", "b", "c"} {
		s.do("schedule expire "+key+" --after 1h", 0)
	}
	for _, line := range []string{
		"cancel --kind expire --kind other",
		"cancel --key-prefix a --key-prefix=b",
		"cancel expire a --id x --id y",
		"cancel --kind expire --dry-run --dry-run=false",
		"schedule expire a --after 1h --after 2h",
		"--server " + s.url + " list --server " + refusingAddress(t),
		"import - --tz UTC --tz Europe/Berlin",
		"serve --listen 127.0.0.1:0 --retention 1d --retention 2d",
	} {
		s.do(line, 2, "only once")
	}
	s.do("__complete cancel --tag x --kind ex", 0, "expire\n")

	second := s.follow(s.do("list --limit 1 --json=false", 0), "list", 0, "expire  b")
	s.follow(second, "list", 0, "expire  c")
	s.do("cancel --kind expire --kind expire --state waiting --state failed", 0, "3 cancelled")
}
