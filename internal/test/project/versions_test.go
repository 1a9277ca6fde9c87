package project

import (
	"encoding/json"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAnActionOfAnEarlierFormatHasAVersionThatNoCarryChanges(t *testing.T) {
	t.Parallel()
	for path, key := range map[string]string{format1: "waiting", format2: "updated"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			w, ctx := openFixture(t, path, nil), t.Context()
			// The first round has the version of the old record, and the second one that a reschedule gave.
			for range 2 {
				id := testkit.Must(w.plain.Timeline(ctx, key))(t).Actions[0].ID
				read, payload, err := w.plain.Get(ctx, key, id)
				testkit.Check(t, err)
				carry := rules.Carry{ID: read.ID, Data: testkit.Must(json.Marshal(payload))(t)}
				_, _, err = testkit.Engine(w.s).Execute(ctx, "plain", key, carry)
				testkit.Check(t, err)

				for _, want := range []action.Outcome{action.Rescheduled, action.Conflict} {
					got, err := w.plain.Reschedule(ctx, key, scheduler.After(day), scheduler.IfVersion(read.Version))
					if err != nil || got.Outcome != want {
						t.Errorf("with the version %d: got %s, %v, want %s", read.Version, got.Outcome, err, want)
					}
				}
			}
		})
	}
}
