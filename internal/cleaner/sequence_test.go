package cleaner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestEachStepIsCarriedWithItsOwnPayloadAlone(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	steps := scheduler.Sequence(
		p.kind.Step(scheduler.After(time.Hour), "dropped"),
		scheduler.After(year),
		p.kind.Step(scheduler.After(2*year), "own"),
		scheduler.After(3*year),
	)
	testkit.Must(p.kind.Schedule(t.Context(), "key", "shared", steps, scheduler.ID("a")))(t)
	testkit.Must(p.kind.Cancel(t.Context(), "key", scheduler.ID("a-1")))(t)
	wantPayloads := func(when string) {
		t.Helper()
		last := testkit.Must(p.log.Last(t.Context(), "k", "key"))(t)
		for id, want := range map[string]string{"a-2": `"shared"`, "a-3": `"own"`, "a-4": `"shared"`} {
			if got := testkit.Must(history.Payload(t.Context(), p.log, last, id))(t); string(got) != want {
				t.Errorf("%s, %s has the payload %s, want %s", when, id, got, want)
			}
		}
	}
	wantPayloads("at first")

	p.run()
	p.cutAll()
	wantPayloads("after a cut")
	for _, record := range testkit.Must(history.Raw(t.Context(), p.log, "k", "key"))(t) {
		if record.DataBytes > len(`"shared"`) {
			t.Errorf("record %d holds %d bytes, which is more than one payload", record.Seq, record.DataBytes)
		}
	}

	earlier := scheduler.IssuedAt(p.clock.Now().Add(-3 * retention))
	if erased := testkit.Must(p.kind.Erase(t.Context(), "key", earlier))(t); len(erased.Spared) != 3 {
		t.Fatalf("the erase kept %+v", erased.Spared)
	}
	wantPayloads("after an erase that keeps them")
}

func TestTheLargestSequenceFitsInAMessageWhenItReplacesAnother(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	var steps []scheduler.When
	for i := range 64 {
		steps = append(steps, p.kind.Step(scheduler.After(time.Duration(i+1)*time.Hour), strings.Repeat("x", 4<<10-2)))
	}
	for _, name := range []string{"a", "b"} {
		options := []scheduler.ScheduleOption{scheduler.ID(strings.Repeat(name, 125)), scheduler.Tenant(strings.Repeat("t", 128))}
		for i := range 8 {
			options = append(options, scheduler.Tags(fmt.Sprint(i, strings.Repeat(name, 127))))
		}
		result := testkit.Must(p.kind.Schedule(t.Context(), "key", "", scheduler.Sequence(steps...), options...))(t)
		if result.Outcome != action.Scheduled || len(result.Actions) != len(steps) {
			t.Fatalf("got %s with %d steps", result.Outcome, len(result.Actions))
		}
	}
	steps[0] = p.kind.Step(scheduler.After(time.Hour), strings.Repeat("x", 4<<10-1))
	_, err := p.kind.Schedule(t.Context(), "key", "", scheduler.Sequence(steps...))
	if err == nil || !strings.Contains(err.Error(), "262145 bytes in all") {
		t.Errorf("one byte more gave %v", err)
	}
}
