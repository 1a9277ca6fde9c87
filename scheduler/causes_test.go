package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// withReadableLog is a scheduler on fake time, and a function that returns what it has logged.
func withReadableLog(t *testing.T, config scheduler.Config) (env *schedulertest.Env, logged func() string) {
	file := testkit.Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { testkit.Check(t, file.Close()) })
	config.Shards, config.Logger = 1, slog.New(slog.NewTextHandler(file, nil))
	return schedulertest.New(t, schedulertest.Config{Scheduler: config}), func() string { return string(testkit.Must(os.ReadFile(file.Name()))(t)) }
}

func TestASnoozeKeepsItsCauseUntilAnAttemptEndsOtherwise(t *testing.T) {
	t.Parallel()
	env, logged := withReadableLog(t, scheduler.Config{})
	const wait = 20 * time.Second
	snooze, busy := scheduler.Snooze(wait), errors.New("busy")
	steps := []struct {
		returns error
		cause   string
	}{
		{fmt.Errorf("over quota: %w", snooze), "over quota"},
		{errors.Join(snooze, busy), "busy"},
		{snooze, ""},
		{errors.Join(busy, snooze), "busy"},
		{fmt.Errorf("%s: %w", strings.Repeat("x", 300), snooze), strings.Repeat("x", 256)},
	}
	k := define(t, env.Scheduler(), "k")
	k.handle(func(_ context.Context, j *job) error {
		if n := len(k.runsOf(j.Key)); n <= len(steps) {
			return steps[n-1].returns
		}
		return nil
	})
	start, a := env.Now(), k.add("key", "", 0)
	env.Advance(0)
	for _, step := range steps {
		got, events := k.stored(a), k.timeline("key").Events
		equal(t, "the cause", got.SnoozeCause, step.cause)
		equal(t, "the event's cause", events[len(events)-1].Error, step.cause)
		equal(t, "whether the series began at the first snooze", got.SnoozedSince.Equal(start), true)
		env.Advance(wait)
	}
	final := k.await(a, action.StateCompleted)
	equal(t, "what is left of the snoozes", fmt.Sprint(final.LastError, final.SnoozeCause, final.SnoozedSince.IsZero()), "true")
	contains(t, "the log", logged(), `cause="over quota" snoozed_for=0s`)
	contains(t, "the log", logged(), `cause=busy snoozed_for=1m0s snoozes_of_kind=2`)
	equal(t, "the lines in the log", strings.Count(logged(), "an action is snoozed"), 2)
}

func TestAPayloadThatDoesNotDecodeIsQuotedNowhere(t *testing.T) {
	t.Parallel()
	type person struct {
		Born time.Time `json:"born"`
	}
	tracer, spans := recordSpans()
	env, logged := withReadableLog(t, scheduler.Config{TracerProvider: tracer})
	reader := testkit.Must(scheduler.Define[person](env.Scheduler(), "k"))(t)
	testkit.Check(t, reader.Handle(func(context.Context, *scheduler.Job[person]) error { return nil }))
	writer := testkit.Must(scheduler.Define[map[string]string](env.Scheduler(), "k"))(t)
	testkit.Must(writer.Schedule(t.Context(), "key", map[string]string{"born": "31 April 1987"}, scheduler.After(0)))(t)
	env.Advance(0)

	timeline := testkit.Must(reader.Timeline(t.Context(), "key"))(t)
	var traced string
	for _, span := range spans.GetSpans() {
		traced += fmt.Sprint(span.Status, span.Events, labels(span.Attributes))
	}
	for where, text := range map[string]string{
		"the log": logged(), "the last error": timeline.Actions[0].LastError, "the events": fmt.Sprint(timeline.Events), "the spans": traced,
	} {
		contains(t, where, text, "field born is a JSON string that does not decode as time.Time")
		equal(t, "whether the value is in "+where, strings.Contains(text, "April"), false)
	}
}
