package scheduler_test

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAPayloadArrivesByteForByte(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	raw := func(p *probe) *scheduler.Kind[json.RawMessage] {
		return testkit.Must(scheduler.Define[json.RawMessage](p.s, "k"))(t)
	}
	worker, caller := site.open(scheduler.Config{}), site.open(scheduler.Config{})
	got := make(chan []byte, 1)
	testkit.Check(t, raw(worker).Handle(func(_ context.Context, j *scheduler.Job[json.RawMessage]) error {
		got <- bytes.Clone(j.Payload)
		if clear(j.Payload); j.Attempt == 1 {
			return errHandler
		}
		return nil
	}, scheduler.Backoff(time.Second, time.Second)))
	worker.start()

	for i, payload := range []string{
		"", "null", "\n\t{ \"b\" : 1.0,\r\n\"a\":1e400, \"a\": 18446744073709551617 }\n\n", `"<&>\u0000\ud83d\ude00\\ud800é` + "\u2028\"", `"` + text(maxPayload-2) + `"`,
	} {
		// The worker's own schedules reach it through its memory, and the others through the broker.
		for j, from := range []*probe{worker, caller} {
			buffer := []byte(payload)
			made := testkit.Must(raw(from).Schedule(from.ctx(), strconv.Itoa(2*i+j), buffer, scheduler.After(time.Second)))(t)
			clear(buffer)
			site.jump(time.Second)
			first := testkit.Receive(t, got)
			site.clock.Set(from.awaitRetry(made.Action, 1).NextAt)
			if second := testkit.Receive(t, got); string(first) != payload || string(second) != payload {
				t.Fatalf("%.80q arrived as %.80q, and then as %.80q", payload, first, second)
			}
			from.await(made.Action, action.StateCompleted)
		}
	}
}

func TestAnyTextIsAKeyOfItsOwn(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	caller, worker := site.open(scheduler.Config{}), site.open(scheduler.Config{}).handle(succeed)
	keys := []string{
		"*", "a", ">", "a.b", "a.*", "A", "a.>", "a.c", ".", "..", " ", "a b", "a ", "\ta", "a\n", "a\r\nb", "\x00", "a\x00", `"\`, "a:b", "%2E",
		"\u00e9", "e\u0301", "日本語", "🔑", "\u2028", "\uFFFD", "\uFEFF", "$JS.API.INFO", "../a", text(512), text(511), strings.Repeat("🔑", 128),
	}
	var made []action.Action
	for _, key := range keys {
		made = append(made, caller.add(key, key, time.Minute, scheduler.ID(string([]rune(key)[:1]))))
	}
	for i := 0; i < len(keys); i += 2 {
		answers := caller.cancel(action.Cancelled, keys[i], scheduler.Reason(keys[i])).Actions
		equalSlices(t, "the keys cancelled", each(answers, func(a scheduler.Result) string { return a.Action.Key }), keys[i:i+1])
	}
	site.jump(time.Minute)
	worker.start()
	for i, key := range keys {
		if i%2 == 0 {
			worker.await(made[i], action.StateCancelled)
			equal(t, "the reason", worker.timeline(key).Events[1].Reason, key)
			worker.wantRuns(key)
		} else {
			equal(t, "the business key", worker.await(made[i], action.StateCompleted).BusinessKey(), "k:"+key+":2030-01-01T12:01:00Z")
			worker.wantRuns(key, key)
		}
	}
}

func TestNamesThatDifferOnlyInCaseStayApart(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	kinds := map[string]*probe{}
	for _, namespace := range []string{"shop", "Shop", strings.Repeat("S", 64)} {
		process := site.open(scheduler.Config{Namespace: namespace})
		for _, name := range []string{"mail", "Mail", "MAIL", strings.Repeat("M", 64)} {
			kinds[namespace+"/"+name] = define(t, process.s, name).handle(succeed)
		}
		process.start()
	}
	made := map[string]action.Action{}
	for name, k := range kinds {
		made[name] = k.add("key", name, time.Second, scheduler.ID("id"))
	}
	kinds["shop/Mail"].cancel(action.Cancelled, "key")
	testkit.Check(t, kinds["Shop/mail"].Pause(t.Context()))
	site.jump(time.Second)
	for name, k := range kinds {
		k.wantPaused(name == "Shop/mail")
		if name != "shop/Mail" && name != "Shop/mail" {
			k.await(made[name], action.StateCompleted)
			k.wantRuns("key", name)
		}
	}
	kinds["shop/Mail"].wantRuns("key")
	kinds["Shop/mail"].wantRuns("key")

	// The broker keeps each stream and consumer in a folder, and some file systems ignore case.
	folders := map[string]bool{}
	claim := func(folder string) {
		equal(t, "whether "+folder+" is taken", folders[strings.ToLower(folder)], false)
		folders[strings.ToLower(folder)] = true
	}
	js := site.broker.JetStream()
	for stream := range js.StreamNames(t.Context()).Name() {
		claim(stream)
		for consumer := range testkit.Must(js.Stream(t.Context(), stream))(t).ConsumerNames(t.Context()).Name() {
			if strings.HasPrefix(consumer, "run_") {
				claim(stream + "/" + consumer)
			}
		}
	}
	equal(t, "whether the folders were listed", len(folders) > len(kinds), true)
}
