package server

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func (r *rig) update(key string, version int64, fields string) answer {
	r.t.Helper()
	return r.do(http.MethodPost, "/v1/update", fmt.Sprintf(`{"kind":"k","key":%q,"if_version":%d,%s}`, key, version, fields))
}

func (r *rig) wantUpdate(want action.Outcome, key string, version int64, fields string) wire.Action {
	r.t.Helper()
	result := decoded[wire.Result](r, r.update(key, version, fields), http.StatusOK)
	if result.Outcome != want {
		r.t.Fatalf("%.100s: got %s, want %s", fields, result.Outcome, want)
	}
	return *result.Action
}

func (r *rig) payloadOf(key string) string {
	r.t.Helper()
	timeline := get[wire.Timeline](r, "/v1/timeline?kind=k&events=false&key="+key)
	equal(r.t, "events", len(timeline.Events), 0)
	return string(timeline.Actions[0].Payload)
}

func TestEveryViewOfAnActionHasItsVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	first := r.schedule("k", "a", time.Hour, "1")
	equal(t, "listed", get[wire.Page](r, "/v1/actions").Actions[0].Version, first.Version)
	second := r.wantUpdate(action.Updated, "a", first.Version, `"payload":2`)

	equal(t, "in a conflict", r.wantUpdate(action.Conflict, "a", first.Version, `"payload":3`).Version, second.Version)
	equal(t, "in the timeline", r.timeline("k", "a").Actions[0].Version, second.Version)
	equal(t, "listed again", get[wire.Page](r, "/v1/actions").Actions[0].Version, second.Version)
	lookup := post[wire.LookupResult](r, "/v1/lookup", `{"kind":"k","keys":["a"]}`)
	equal(t, "looked up", lookup.Keys[0].Actions[0].Version, second.Version)
	equal(t, "payload", r.payloadOf("a"), "2")

	for _, bad := range []struct{ fields, field, cause string }{
		{`"if_version":0`, "if_version", "no action has 0"},
		{`"if_version":"7"`, "if_version", "whole number"},
		{`"if_version":1.5`, "if_version", "whole number"},
		{`"request_id":"r"`, "request_id", "needs if_version"},
		{`"base":2`, "base", "needs if_version"},
	} {
		got := r.do(http.MethodPost, "/v1/update", `{"kind":"k","key":"a","payload":4,`+bad.fields+`}`)
		r.refused(got, http.StatusBadRequest, bad.field, bad.cause)
	}
}

func TestAnUpdateThatIsSentAgainIsToldFromAnother(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	first := r.schedule("k", "a", time.Hour, "0")
	const mine = `"payload":1,"base":0,"request_id":"mine"`
	last := r.wantUpdate(action.Updated, "a", first.Version, mine)
	r.wantUpdate(action.Conflict, "a", first.Version, `"payload":1,"base":0,"request_id":"theirs"`)
	for range 3 {
		last = r.wantUpdate(action.Updated, "a", last.Version, `"payload":2,"request_id":"reused"`)
	}

	equal(t, "version", r.wantUpdate(action.Updated, "a", first.Version, mine).Version, last.Version)
	equal(t, "payload", r.payloadOf("a"), "2")
	r.Advance(time.Hour)
	equal(t, "state", r.wantUpdate(action.Updated, "a", first.Version, mine).State, action.StateCompleted)
	r.wantUpdate(action.TooLate, "a", last.Version, `"payload":3,"request_id":"late"`)
}

// An erase removes all the key's records, also of an action that it keeps.
func TestAnUpdateThatIsSentAgainAfterItsRecordHasGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	eraseUpTo := func(ago time.Duration) {
		stamp := r.Now().Add(-ago).Format(time.RFC3339Nano)
		post[wire.EraseResult](r, "/v1/erase", `{"kind":"k","key":"a","issued_at":"`+stamp+`"}`)
	}
	first := r.schedule("k", "a", time.Hour, "0")
	const mine = `"payload":1,"request_id":"mine"`
	last := r.wantUpdate(action.Updated, "a", first.Version, mine)
	eraseUpTo(time.Hour)
	r.wantUpdate(action.Updated, "a", first.Version, mine)
	r.wantUpdate(action.Conflict, "a", first.Version, `"payload":1,"request_id":"theirs"`)

	for range eventlog.KeptCommands {
		last = r.wantUpdate(action.Updated, "a", last.Version, `"payload":2`)
	}
	eraseUpTo(time.Minute)
	got := r.update("a", first.Version, mine)
	equal(t, "code", decoded[wire.Problem](r, got, got.status).Code, wire.CodeUnknownOutcome)
}

func TestUpdatesFromGoAndOverHTTPAreAllKept(t *testing.T) {
	t.Parallel()
	const callers = 10
	r := newRig(t, Config{}, atRoot)
	r.schedule("k", "a", time.Hour, "0")
	counts := testkit.Must(scheduler.Define[int](r.Scheduler(), "k"))(t)
	var inGo errgroup.Group
	for range callers {
		inGo.Go(func() error {
			_, err := counts.Update(t.Context(), "a", func(n *int) error { *n++; return nil })
			return err
		})
	}
	// Each conflict is a success in Go, which bounds the loop.
	for kept, tries := 0, 0; kept < callers && tries < 2*callers; tries++ {
		read := r.timeline("k", "a").Actions[0]
		next := fmt.Sprintf(`"payload":%d`, testkit.Must(strconv.Atoi(string(read.Payload)))(t)+1)
		if decoded[wire.Result](r, r.update("a", read.Version, next), http.StatusOK).Outcome == action.Updated {
			kept++
		}
	}
	testkit.Check(t, inGo.Wait())
	equal(t, "the count", r.payloadOf("a"), strconv.Itoa(2*callers))
}

func TestAnUpdateWithABaseChangesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	large := strings.Repeat("x", 256<<10-20)
	for key, c := range map[string]struct{ stored, base, payload, want string }{
		"unknown": {`{"n":1.0,"m":1,"x":1e99}`, `{"n":1,"m":1}`, `{"n": 1, "m": 2}`, `{"n":1.0,"m":2,"x":1e99}`},
		"removed": {`{"n":1,"x":2}`, `{"n":1}`, `{}`, `{"x":2}`},
		"case":    {`{"Name":"a"}`, `{"name":""}`, `{"name":"b"}`, `{"Name":"a","name":"b"}`},
		"items":   {`[{"n":1,"x":1},{"n":2,"x":2}]`, `[{"n":1},{"n":2}]`, `[{"n":2}]`, `[{"n":2,"x":2}]`},
		"set":     {`["b","a"]`, `["a","b"]`, `["a"]`, `["a"]`},
		"unclear": {`[{"n":2,"x":2},{"n":1,"x":1}]`, `[{"n":1},{"n":2}]`, `[{"n":1}]`, ""},
		"large":   {`["` + large + `"]`, `["` + large + `"]`, `["` + large + `",1]`, `["` + large + `",1]`},
	} {
		version := r.schedule("k", key, time.Hour, c.stored).Version
		fields := fmt.Sprintf(`"base":%s,"payload":%s`, c.base, c.payload)
		if c.want == "" {
			r.refused(r.update(key, version, fields), http.StatusBadRequest, "payload", "which item is which")
			continue
		}
		r.wantUpdate(action.Updated, key, version, fields)
		if got := r.payloadOf(key); got != c.want {
			t.Errorf("%s: got %.100s, want %.100s", key, got, c.want)
		}
	}
}
