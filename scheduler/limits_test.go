package scheduler_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const maxPayload = 256 << 10

// wantNoWrite fails the test if do adds a stream, a consumer or a message to the broker.
func (s *site) wantNoWrite(do func()) {
	s.t.Helper()
	survey := func() map[string]string {
		found := map[string]string{}
		streams := s.broker.JetStream().ListStreams(s.t.Context())
		for info := range streams.Info() {
			found[info.Config.Name] = fmt.Sprint(info.State.LastSeq, info.State.Consumers)
		}
		testkit.Check(s.t, streams.Err())
		return found
	}
	before := survey()
	do()
	if after := survey(); !maps.Equal(before, after) {
		s.t.Fatalf("the streams were %v, and are %v", before, after)
	}
}

func text(bytes int) string { return strings.Repeat("x", bytes) }

func TestEveryCommandRefusesABadKeyOrID(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k, ctx, soon := site.open(scheduler.Config{}), t.Context(), scheduler.After(time.Minute)
	commands := func(key string, id scheduler.ActionOption) []error {
		return []error{
			errorOf(k.Schedule(ctx, key, "", soon, id)), errorOf(k.Cancel(ctx, key, id)), errorOf(k.Reschedule(ctx, key, soon, id)),
			errorOf(k.Retry(ctx, key, id)), errorOf(k.Compensate(ctx, key, id)),
			errorOf(k.ScheduleMany(ctx, []scheduler.Item[string]{{Key: key, When: soon, Options: []scheduler.ScheduleOption{id}}})),
		}
	}
	site.wantNoWrite(func() {
		for key, detail := range map[string]string{"": "1 to 512 bytes", text(513): "1 to 512 bytes", text(511) + "é": "not 513", "a\xffb": "UTF-8"} {
			for _, err := range append(commands(key, nil), errorOf(k.Erase(ctx, key)), errorOf(k.Timeline(ctx, key)), errorOf(k.Await(ctx, key, "id"))) {
				wantRefusal(t, err, "key", detail)
			}
		}
		for id, detail := range map[string]string{"": "1 to 128 bytes", text(129): "1 to 128 bytes", "\xc3": "UTF-8"} {
			for _, err := range commands("key", scheduler.ID(id)) {
				wantRefusal(t, err, "id", detail)
			}
			if id != "" {
				wantRefusal(t, errorOf(k.Await(ctx, "key", id)), "id", detail)
			}
		}
	})
	for _, err := range commands(text(512), scheduler.ID(text(128))) {
		testkit.Check(t, err)
	}
}

func TestSchedulesAndCancelsBeyondALimitAreRefused(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k, ctx, now := site.open(scheduler.Config{}), t.Context(), site.clock.Now()
	raw, number := testkit.Must(scheduler.Define[json.RawMessage](k.s, "k"))(t), testkit.Must(scheduler.Define[float64](k.s, "k"))(t)
	soon := scheduler.After(time.Minute)
	with := func(options ...scheduler.ScheduleOption) error {
		return errorOf(k.Schedule(ctx, "key", "", soon, options...))
	}
	site.wantNoWrite(func() {
		wantRefusal(t, errorOf(k.Schedule(ctx, "key", text(maxPayload-1), soon)), "payload", "256 KiB")
		wantRefusal(t, errorOf(raw.Schedule(ctx, "key", json.RawMessage("1"+strings.Repeat(" ", maxPayload)), soon)), "payload", "256 KiB")
		wantRefusal(t, errorOf(raw.Schedule(ctx, "key", json.RawMessage("{"), soon)), "payload", "JSON")
		wantRefusal(t, errorOf(number.Schedule(ctx, "key", math.NaN(), soon)), "payload", "JSON")
		wantRefusal(t, errorOf(k.Schedule(ctx, "key", "", scheduler.When{})), "at", "zero time")
		wantRefusal(t, errorOf(k.Schedule(ctx, "key", "", scheduler.At(time.Unix(-1, 0)))), "at", "1970")
		wantRefusal(t, errorOf(k.Schedule(ctx, "key", "", scheduler.After(101*year))), "after", "100 years")
		for stamp, detail := range map[time.Time]string{now.Add(time.Minute + time.Microsecond): "1 minute", {}: "zero time"} {
			wantRefusal(t, with(scheduler.IssuedAt(stamp)), "issued_at", detail)
			wantRefusal(t, errorOf(k.Cancel(ctx, "key", scheduler.IssuedAt(stamp))), "issued_at", detail)
		}
		wantRefusal(t, with(scheduler.Mode("upsert")), "mode", "replace, add or keep")
		wantRefusal(t, with(scheduler.Grace(-1)), "grace", "between 0 and 100 years")
		wantRefusal(t, with(scheduler.StartWithin(math.MaxInt64)), "start_within", "between 0 and 100 years")
		wantRefusal(t, with(scheduler.Grace(time.Second), scheduler.StartWithin(time.Second)), "grace", "shorter than start_within")
		wantRefusal(t, errorOf(k.Cancel(ctx, "key", scheduler.Seal(), scheduler.ID("a"))), "seal", "id")
	})
	k.add("key", text(maxPayload-len(`""`)), 0, scheduler.IssuedAt(now.Add(time.Minute)), scheduler.Grace(time.Second-1), scheduler.StartWithin(time.Second))
}

type panickingPayload struct{}

func (panickingPayload) MarshalJSON() ([]byte, error) { panic("no such currency") }

func TestAPayloadThatPanicsIsRefused(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := testkit.Must(scheduler.Define[panickingPayload](site.open(scheduler.Config{}).s, "k"))(t)
	site.wantNoWrite(func() {
		items := []scheduler.Item[panickingPayload]{{Key: "key", When: scheduler.After(time.Minute)}}
		wantRefusal(t, errorOf(k.ScheduleMany(t.Context(), items)), "payload", "no such currency")
	})
}

func TestTheFullestKeyRefusesAnotherActionButTakesACancel(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	// Control characters are what JSON swells most.
	swollen := func(bytes int) string { return strings.Repeat("\x01", bytes) }
	key, add := swollen(512), scheduler.Mode(action.ModeAdd)
	id := func(n int) scheduler.ActionOption { return scheduler.ID(fmt.Sprintf("%s%03d", swollen(125), n)) }
	for n := range 16 {
		k.add(key, "", time.Minute, add, id(100+n))
		k.cancel(action.Cancelled, key, id(100+n), scheduler.Reason(swollen(4096)))
	}
	for n := range 63 {
		k.add(key, "", time.Hour+time.Duration(n)*time.Second, add, id(n))
	}
	k.add(key, text(maxPayload-2), day, add, id(63))
	site.wantNoWrite(func() {
		wantRefusal(t, errorOf(k.Schedule(t.Context(), key, "", scheduler.After(2*day), add)), "key", "64 unsettled actions")
	})
	k.schedule(action.Duplicate, key, "", scheduler.After(day), id(63))
	k.add(key, "one that takes another's place", day, add)
	answers := k.cancel(action.Cancelled, key, scheduler.Reason(text(4096))).Actions
	equal(t, "whether the cancel answered for all", len(answers) >= 64, true)

	events := k.timeline(key).Events
	equal(t, "the reason", events[len(events)-1].Reason, text(1024))
	k.add(key, "there is room again", 2*day, add)
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	open := func(config scheduler.Config) error {
		return errorOf(scheduler.New(t.Context(), site.broker.JetStream(), config))
	}
	site.wantNoWrite(func() {
		for name, detail := range map[string]string{text(65): "1 to 64", "a.b": "'.'", "a b": "' '", "*": "'*'", ">": "'>'", "é": "'é'", "a\n": `'\n'`} {
			wantRefusal(t, errorOf(scheduler.Define[string](k.s, name)), "kind", detail)
			wantRefusal(t, open(scheduler.Config{Namespace: name}), "namespace", detail)
			wantRefusal(t, k.Handle(succeed, scheduler.SharedRate(name, 1, time.Second)), "rate name", detail)
		}
		wantRefusal(t, errorOf(scheduler.Define[string](k.s, "")), "kind", "1 to 64")
		wantRefusal(t, errorOf(scheduler.Define[string](nil, "k")), "scheduler", "nil")
		wantRefusal(t, errorOf(scheduler.Define[string](k.s, "k", scheduler.Grace(time.Hour), scheduler.StartWithin(time.Minute))), "grace", "shorter")
		wantRefusal(t, errorOf(scheduler.New(t.Context(), nil, scheduler.Config{})), "JetStream", "nil")

		wantRefusal(t, open(scheduler.Config{Namespace: "new", Shards: 65}), "shards", "1 to 64")
		wantRefusal(t, open(scheduler.Config{Namespace: "new", Replicas: -1}), "replicas", "1 to 5")
		wantRefusal(t, open(scheduler.Config{Namespace: "new", Retention: time.Millisecond}), "retention", "1 second")
		wantRefusal(t, open(scheduler.Config{Namespace: "new", Lease: time.Millisecond}), "lease", "100ms")
		wantRefusal(t, open(scheduler.Config{Namespace: "new", Lease: math.MaxInt64}), "lease", "100 years")
		wantRefusal(t, open(scheduler.Config{Namespace: "new", ShutdownTimeout: -1}), "shutdown timeout", "negative")
		wantErrorText(t, open(scheduler.Config{Shards: 3}), "shards is stored as 2")
		wantErrorText(t, open(scheduler.Config{Retention: time.Hour}), "retention is stored as 168h")

		wantRefusal(t, k.Handle(nil), "handler", "nil")
		wantRefusal(t, k.HandleWithUndo(succeed, nil), "undo", "nil")
		wantRefusal(t, k.Handle(succeed, scheduler.Concurrency(0)), "concurrency", "1 to")
		wantRefusal(t, k.Handle(succeed, scheduler.MaxAttempts(0)), "max_attempts", "at least 1")
		wantRefusal(t, k.Handle(succeed, scheduler.Backoff(0, time.Second)), "backoff", "above 0")
		wantRefusal(t, k.Handle(succeed, scheduler.Backoff(time.Minute, time.Second)), "backoff", "not shrink")
		wantRefusal(t, k.Handle(succeed, scheduler.Timeout(-1)), "timeout", "negative")
		wantRefusal(t, k.Handle(succeed, scheduler.Rate(0, time.Second)), "rate", "not 0 per 1s")
		wantRefusal(t, k.Handle(succeed, scheduler.Rate(1, 0)), "rate", "not 1 per 0s")
	})
	// A refused handler leaves the kind free for another.
	k.handle(succeed, scheduler.HandleOption{}).start()
	k.await(k.add("key", "", 0), action.StateCompleted)
}
