package server

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func (r *rig) secondsThatRan() string {
	var seconds []string
	for _, a := range r.timeline("k", "a").Actions {
		if a.State == action.StateCompleted {
			seconds = append(seconds, a.DueAt.Format("05"))
		}
	}
	return strings.Join(seconds, " ")
}

func TestASkipIsTooLateOnlyForWhatMayHaveRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	skip := func(second string) action.Outcome {
		return post[wire.SkipResult](r, "/v1/skip", onKey(`"at":"2030-01-01T12:00:`+second+`Z"`)).Outcome
	}
	r.Advance(250 * time.Millisecond)
	r.declare(`"every":"6s"`)
	post[wire.PauseResult](r, "/v1/pause", onKey(""))
	r.Advance(19 * time.Second)
	post[wire.PauseResult](r, "/v1/resume", onKey(""))
	equal(t, "one that is to come", skip("30"), action.Cancelled)
	r.Advance(18 * time.Second)
	equal(t, "one that the pause left out", skip("12"), action.Cancelled)
	equal(t, "one that ran", skip("24"), action.TooLate)
	equal(t, "ran", r.secondsThatRan(), "24 36")
}
