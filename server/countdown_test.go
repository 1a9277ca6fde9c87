package server

import (
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func TestAPausedCountdownFiresWithTheTimeThatWasLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	began := r.Now()
	minutes := func(at time.Time) int { return int(at.Sub(began).Round(time.Minute).Minutes()) }
	state := func(key string) action.State { return r.timeline("k", key).Actions[0].State }
	made := r.schedule("k", "a", 15*time.Minute, "")
	r.schedule("k", "crashed", 15*time.Minute, "")
	r.Advance(10 * time.Minute)

	r.refused(r.do(http.MethodPost, "/v1/pause", onKey("")), http.StatusBadRequest, "for", "is needed")
	r.refused(r.do(http.MethodPost, "/v1/pause", `{"kind":"k","for":"1m"}`), http.StatusBadRequest, "for", "needs a key")
	paused := post[wire.PauseResult](r, "/v1/pause", onKey(`"for":"20m"`))
	equal(t, "paused", paused.Paused, true)
	equal(t, "the fire time", minutes(paused.Actions[0].DueAt), 35)
	equal(t, "the end of the pause", minutes(paused.Actions[0].PausedUntil), 30)
	equal(t, "the business key", paused.Actions[0].BusinessKey, made.BusinessKey)
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"k","key":"crashed","for":"20m"}`)

	r.Advance(10 * time.Minute)
	resumed := post[wire.PauseResult](r, "/v1/resume", onKey(""))
	equal(t, "the resume", resumed.Outcome, action.Resumed)
	equal(t, "the new fire time", minutes(resumed.Actions[0].DueAt), 25)
	r.Advance(4 * time.Minute)
	equal(t, "before that", state("a"), action.StateWaiting)
	r.Advance(2 * time.Minute)
	equal(t, "after it", state("a"), action.StateCompleted)
	equal(t, "a late pause", post[wire.PauseResult](r, "/v1/pause", onKey(`"for":"1m"`)).Outcome, action.TooLate)

	listed := func() wire.Action {
		return get[wire.Page](r, "/v1/actions?state=waiting&key_prefix=crashed").Actions[0]
	}
	equal(t, "the pause in a list", minutes(listed().PausedUntil), 30)
	r.Advance(5 * time.Minute)
	equal(t, "a pause that ran out, in a list", listed().PausedUntil, time.Time{})
	equal(t, "and in a timeline", r.timeline("k", "crashed").Actions[0].PausedUntil, time.Time{})
	r.Advance(5 * time.Minute)
	equal(t, "with no resume", state("crashed"), action.StateCompleted)
}
