//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestPreviewNeedsNoServerAndPrintsTheRulesZone(t *testing.T) {
	t.Parallel()
	env := []string{"UNLESS_SERVER=" + handle(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }).URL}
	preview := func(args ...string) *process { return launch(t, env, "", append([]string{"preview"}, args...)...) }

	months := []string{"--every", "1mo", "--at", "2047-01-31 00:30", "--tz", "Europe/Berlin", "--count", "3"}
	preview(months...).expect(0, "2047-01-31T00:30:00+01:00  Thu", "2047-02-28T00:30:00+01:00", "2047-03-31T00:30:00+01:00")
	preview(append(months, "--json")...).expect(0, `{"times":["2047-01-30T23:30:00Z","2047-02-27T23:30:00Z","2047-03-30T23:30:00Z"]}`)
	preview("--cron", "30 2 * * *", "--at", "2047-03-31", "--tz", "Europe/Berlin").expect(0, "2047-03-31T03:00:00+02:00", "2047-04-01T02:30:00+02:00")
	preview("--every", "90m", "--at", "2047-01-01", "--tz", "+05:30").expect(0, "2047-01-01T01:30:00+05:30")
	preview("--cron", "@yearly", "--at", "2047-02-01", "--until", "2047-03-01", "--tz", "UTC").expect(0, "no occurrence")
	preview("--cron", "0 0 30 2 *").expect(2, "never")
	if times := decoded[wire.PreviewResult](preview("--cron", "@hourly", "--json").expect(0)).Times; len(times) != 10 || time.Until(times[0]) > time.Hour {
		t.Errorf("got %v", times)
	}
}

func TestASeriesCountsInTheZoneOfAt(t *testing.T) {
	t.Parallel()
	preview := func(every, at string, more ...string) *process {
		return launch(t, nil, "", append([]string{"preview", "--every", every, "--at", at}, more...)...)
	}
	preview("1mo", "2047-03-01 00:00 Europe/Berlin").expect(0, "2047-03-01T00:00:00+01:00", "2047-04-01T00:00:00+02:00")
	preview("1mo", "2047-03-01T00:00+01:00[Europe/Berlin]").expect(0, "2047-04-01T00:00:00+02:00")
	preview("1mo", "2047-03-01T00:00+01:00").expect(0, "2047-04-01T00:00:00+01:00")
	preview("1mo", "2047-03-01", "--tz", "+05:30").expect(0, "2047-04-01T00:00:00+05:30")
	preview("1mo", "2047-03-01 00:00 Europe/Berlin", "--tz", "UTC").expect(0, "2047-03-28T23:00:00Z")
	preview("2w", "2047-10-21 09:00", "--tz", "America/Chicago").expect(0, "2047-11-04T09:00:00-06:00")
	launch(t, nil, "", "preview", "--cron", "0 15 10 ? * 6L").expect(2, "0 15 10 ? * FRIL", "0 15 10 ? * SATL")

	s := serve(t, nil, "--sync", "interval")
	s.run("schedule", "bill", "named", "--every", "1mo", "--at", "2047-03-01 00:00 Europe/Berlin").expect(0, "every 1mo in Europe/Berlin")
	s.do(`schedule bill named --every 1mo --payload {"cents":2}`, 0, "scheduled", "in Europe/Berlin", "next due 2047-02-28T23:00:00Z")
	s.do("schedule bill offset --every 1mo --at 2047-03-01T00:00+01:00", 0, "every 1mo in +01:00")
	s.do("skip bill offset --at 2047-04-01T00:00+01:00", 0, "cancelled")
}

func TestASeriesFromDeclarationToCancel(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	const declare = `schedule report r-1 --cron @daily --tz Europe/Berlin --at 2047-01-01 --until 2048-01-01 --catch-up all --jitter 5m ` +
		`--give-up-after 2h --payload {"pages":1}`
	s.do(declare, 0, "scheduled: the series of report r-1 (cron '@daily' in Europe/Berlin) is active, next due 2046-12-31T23:00:00Z")
	s.do(declare, 0, "duplicate")
	s.do("schedule bill b-1 --every 1mo --at 2047-01-31T09:00Z", 0, "(every 1mo) is active")
	s.do("schedule bill over --every 1d --at 2020-01-01 --until 2020-02-01 --tz UTC", 3, "stale", "no occurrence left")

	s.do("skip report r-1", 0, "cancelled: report r-1", "2046-12-31T23:00:00Z")
	s.do("skip report r-1 --at 2047-07-01 --tz Europe/Berlin", 0, "cancelled: report r-1 at 2047-06-30T22:00:00Z")
	s.do("skip report r-1 --at 2047-07-01T12:00Z", 3, "not_found", "remembered")
	s.do("skip report nobody", 3, "not_found", "no series")
	s.do(`update report r-1 --payload {"pages":2}`, 0, "updated", "2047-01-01T23:00:00Z")
	s.do("show report r-1", 0, "Series active, next due 2047-01-01T23:00:00Z", "from 2046-12-31T23:00:00Z, until 2047-12-31T23:00:00Z, catch up all, jitter 5m",
		`{"pages":1}`, `{"pages":2}`, "Coming times\n", "  2047-06-30T22:00:00Z (in ", "  skipped\n",
		"kept for a later series\n  2047-07-01T12:00:00Z (in ", "waiting (series)", "SeriesDeclared", "give up after 2h", "TaskUpdated")
	s.do("list bill", 0, "waiting (series)")
	s.do("watch report r-1 --from-start --limit 2", 0, "SeriesDeclared", "cron '@daily' in Europe/Berlin", "of the series")

	s.run("pause", "report", "").expect(2, "empty")
	s.do("pause report nobody", 3, "not_found", "unless series report")
	s.do("pause report r-1", 0, "paused: the series of report r-1", "unless resume report r-1")
	lacks(t, s.do("stats report", 0).output(), "paused")
	s.do(declare, 0, "duplicate", "stays paused")
	lacks(t, s.do("series --state paused", 0, "r-1", "cron '@daily' in Europe/Berlin").output(), "b-1")
	s.do("series --limit 1", 0, "every 1mo", "2047-01-31T09:00:00Z", "--cursor")
	s.do("series --limit 1 --all --json", 0, `"key":"b-1"`, `"key":"r-1"`)
	s.do("series bill --key-prefix r-", 0, "No series matches")
	s.do("resume report r-1", 0, "resumed", "is active")

	next := decoded[wire.Page](s.do("list report --state waiting --json", 0)).Actions[0]
	lacks(t, s.do("cancel report r-1 --id "+next.ID, 0, "cancelled", "That was one occurrence").output(), "ended")
	s.do("cancel report r-1 --issued-at "+phrase.Instant(time.Now().Add(-time.Hour)), 3, "registered", "goes on")
	s.do("cancel report r-1", 0, "cancelled", "ended: the series of report r-1")
	s.do("show report r-1", 0, "Series ended")
}

func TestABulkCancelEndsTheSeriesThatMatch(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "gone="+answering(t, http.StatusGone))
	expect := func(kind, key string, want action.SeriesState) {
		t.Helper()
		if got := s.timeline(kind, key).Series.State; got != want {
			t.Fatalf("the series of %s %s is %s, not %s", kind, key, got, want)
		}
	}
	for _, name := range []string{"report a-1", "report a-2", "report b-1", "other a-1"} {
		s.do("schedule "+name+" --every 1h", 0)
	}
	s.do("schedule report a-single --after 1h", 0)
	s.do("schedule report a-paused --every 1s", 0)
	s.do("pause report a-paused", 0)
	s.do("schedule gone k --every 1h --at "+phrase.ExactInstant(time.Now().Add(-time.Second))+" --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Minute)), 0)
	s.awaitState("report", "a-paused", action.StateMissed)
	s.do("show report a-paused", 0, "Series paused", "reason: paused")

	s.do("cancel --kind report --key-prefix a- --dry-run", 0, "matched: the series of report a-paused", "3 actions matched, 3 series would end")
	lacks(t, s.do("cancel --kind report --key-prefix a-1 --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Hour)), 3, "1 left").output(), "ended")
	expect("report", "a-1", action.SeriesStateActive)
	s.do("cancel --kind report --key-prefix a-1 --state waiting --json", 0, `"outcomes":{"cancelled":1},"series_ended":[{"kind":"report","key":"a-1"}]}`)
	s.do("cancel --kind report --key-prefix a-p --state waiting", 3, "No action matched")
	s.do("cancel --kind report --key-prefix a-", 0, "ended: the series of report a-2", "ended: the series of report a-paused", "2 actions: 2 cancelled, 2 series ended")
	s.do("cancel --kind report --key-prefix a-", 3, "No action matched")
	for _, key := range []string{"a-1", "a-2", "a-paused"} {
		expect("report", key, action.SeriesStateEnded)
	}
	expect("report", "b-1", action.SeriesStateActive)
	expect("other", "a-1", action.SeriesStateActive)

	testkit.Eventually(t, "an occurrence has failed", func() bool { return s.timeline("gone", "k").Actions[0].State == action.StateFailed })
	s.do("cancel --kind gone --state failed --force", 0, "1 stopped")
	expect("gone", "k", action.SeriesStateActive)
}

func TestDebounceAndUpdate(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	s := serve(t, nil, "--sync", "interval", "--webhook", "index="+hook)
	first := time.Now().Add(-time.Minute).Truncate(time.Second)
	s.do("schedule index doc --after 1h --mode debounce --max-wait 2h --id first --issued-at "+phrase.Instant(first), 0, "scheduled")
	s.do("schedule index doc --after 3h --mode debounce --max-wait 2h", 0, "scheduled", "due "+phrase.Instant(first.Add(2*time.Hour)), "id first")
	s.do("show index doc", 0, "TaskDebounced", "mode debounce", "max wait 2h")

	s.pipe("[1,\n 2]", "update", "index", "doc", "--payload", "@-").expect(0, "updated")
	s.do("reschedule index doc --after 0s", 0)
	contains(t, testkit.Receive(t, deliveries).body, "[1,\n 2]")
	s.do("update index doc --payload 3", 3, "too_late", "old payload")
	s.do("update index nobody --payload 3", 3, "not_found")
	s.do("cancel index doc --force", 0)
}

func TestRetryNowEndsAWait(t *testing.T) {
	t.Parallel()
	var received lockedBuffer
	hook := handle(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if !strings.Contains(received.String(), key) {
			fmt.Fprintln(&received, key)
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	s := serve(t, nil, "--sync", "interval", "--webhook", "mail="+hook.URL)
	s.pipe("key,after\na,0s\nb,0s\nc,0s\n", "import", "-", "--kind", "mail").expect(0)
	for _, key := range []string{"a", "b", "c"} {
		s.awaitState("mail", key, action.StateRetrying)
	}
	s.do("retry mail a", 3, "not_found", "--now")
	s.do("retry --kind mail", 0, "No action matched")
	s.do("retry mail a --now", 0, "retried")
	s.awaitState("mail", "a", action.StateCompleted)
	s.do("retry --kind mail --now", 0, "2 actions: 2 retried")
	s.awaitState("mail", "b", action.StateCompleted)
	s.awaitState("mail", "c", action.StateCompleted)
	s.do("show mail c", 0, "TaskExpedited")
}
