package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestListShowsEveryCommandBeforeIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	equal(t, "an empty list", string(r.do(http.MethodGet, "/v1/actions", "").body), `{"actions":[],"next_cursor":""}`+"\n")
	expect := func(query, want string) {
		t.Helper()
		var keys []string
		for cursor := ""; len(keys) < 10; {
			page := get[wire.Page](r, "/v1/actions?limit=2&cursor="+cursor+"&"+query)
			keys = append(keys, showAll(page.Actions, func(a wire.Action) string { return a.Key })...)
			if cursor = page.NextCursor; cursor == "" {
				break
			}
		}
		equal(t, query, strings.Join(keys, " "), want)
	}
	for i, key := range []string{"o-3", "o-2", "x%", "o-1"} {
		made := r.schedule("expire", key, time.Duration(i+1)*time.Hour, "1")
		equal(t, "listed at once", fmt.Sprint(get[wire.Page](r, "/v1/actions").Actions[i]), fmt.Sprint(made))
	}
	r.schedule("mail", "o-4", time.Minute, "")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"expire","key":"o-2"}`)
	expect("", "o-4 o-3 o-2 x% o-1")
	expect("kind=expire&state=waiting", "o-3 x% o-1")
	expect("kind=&state=cancelled", "o-2")
	expect("key_prefix=o-", "o-1 o-2 o-3 o-4")
	expect("key_prefix=%25", "")
	expect("due_from=2030-01-01T14:00:00Z&due_to=2030-01-01T17:00:00+02:00", "o-2 x%")
	expect("key_prefix=o&due_to=2030-01-01T13:00:00Z", "o-3 o-4")
	post[wire.Result](r, "/v1/erase", `{"kind":"expire","key":"o-3"}`)
	expect("kind=expire", "o-2 x% o-1")
	r.Advance(7*day + time.Second)
	expect("kind=expire", "x% o-1")
}

func TestStatsFollowABacklogFromPauseToDrain(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"unused"}}, atRoot)
	r.handle("pay")
	answered := func(path string) string {
		return string(testkit.Must(wire.Marshal(post[wire.PauseResult](r, path, `{"kind":"pay"}`)))(t))
	}
	equal(t, "pause", answered("/v1/pause"), `{"kind":"pay","paused":true}`)
	for i, after := range []time.Duration{time.Second, 20 * time.Second, 2 * time.Hour} {
		r.schedule("pay", fmt.Sprint(i), after, "")
	}
	r.Advance(31 * time.Second)
	describe := func() string {
		stats := get[wire.Stats](r, "/v1/stats")
		if len(stats.Kinds) != 2 || stats.Kinds[1].Kind != "unused" || stats.CatchingUp || !stats.Now.Equal(r.Now()) {
			t.Fatalf("got %+v", stats)
		}
		pay := stats.Kinds[0]
		text := fmt.Sprintf("paused %t, %d waiting, %d completed, backlog %d of %s, draining %t in %v", pay.Paused,
			pay.Counts[action.StateWaiting], pay.Counts[action.StateCompleted], pay.Backlog, pay.BacklogAge, pay.DrainRate > 0, pay.TimeToDrain)
		for _, bucket := range append(pay.DueNext, pay.Lateness...) {
			if bucket.Count > 0 {
				text += fmt.Sprintf(", %d within %s", bucket.Count, bucket.UpTo)
			}
		}
		return text
	}
	equal(t, "paused", describe(), "paused true, 3 waiting, 0 completed, backlog 2 of 30s, draining false in <nil>, 1 within 6h")
	equal(t, "resume", answered("/v1/resume"), `{"kind":"pay","paused":false}`)
	r.Advance(time.Second)
	equal(t, "drained", describe(), "paused false, 1 waiting, 2 completed, backlog 0 of 0s, draining true in 0s, 1 within 6h, 2 within 1m")

	post[wire.PauseResult](r, "/v1/pause", `{"kind":"pay"}`)
	r.schedule("pay", "held", -time.Second, "")
	equal(t, "paused with a recent rate", describe(), "paused true, 2 waiting, 2 completed, backlog 1 of 1s, draining true in <nil>, 1 within 6h, 2 within 1m")
}

func TestReadsThatAreBehindSaySo(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("pay", "seen", time.Hour, "")
	get[wire.Stats](r, "/v1/stats")
	r.stop()
	r.server.catchUpTimeout = time.Millisecond
	listener := httptest.NewServer(r.server)
	defer listener.Close()
	r.url = listener.URL

	r.schedule("pay", "unseen", time.Hour, "")
	if page := get[wire.Page](r, "/v1/actions"); !page.CatchingUp || len(page.Actions) != 1 {
		t.Errorf("got %+v", page)
	}
	if stats := get[wire.Stats](r, "/v1/stats"); !stats.CatchingUp || stats.Kinds[0].Counts[action.StateWaiting] != 1 {
		t.Errorf("got %+v", stats)
	}
	testkit.Check(t, os.RemoveAll(r.server.tempDir))
	r.refused(r.do(http.MethodGet, "/v1/actions", ""), http.StatusServiceUnavailable, "", "being rebuilt")
	equal(t, "the timeline is never behind", len(r.timeline("pay", "unseen").Actions), 1)
	if err := r.server.Run(t.Context()); err == nil {
		t.Error("a second Run got no error")
	}
}

func TestStatsShowTheStorage(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	if empty := get[wire.Stats](r, "/v1/stats").Storage; empty == nil || empty.OldestRecordAge != nil {
		t.Fatalf("an empty log has %+v", empty)
	}
	const payload = 50_000
	r.schedule("pay", "large", time.Hour, `"`+strings.Repeat("x", payload)+`"`)
	if got := get[wire.Stats](r, "/v1/stats").Storage; got.UsedBytes < payload || got.UsedBytes > 2*payload || got.OldestRecordAge == nil {
		t.Errorf("got %+v", got)
	}
}
