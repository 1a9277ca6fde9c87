package server

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
)

func TestTimelineHasTheComingTimesOfAnActiveSeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	coming := func() string {
		var hours []string
		for _, due := range r.timeline("k", "a").Coming {
			hours = append(hours, due.DueAt.Format("15"))
		}
		return strings.Join(hours, " ")
	}
	r.declare(`"cron":"30 * * * *","count":6`)
	equal(t, "at first", coming(), "12 13 14 15 16")
	r.Advance(3 * time.Hour)
	equal(t, "towards the end of the count", coming(), "15 16 17")
	post[wire.PauseResult](r, "/v1/pause", onKey(""))
	equal(t, "while it is paused", coming(), "")
	post[wire.PauseResult](r, "/v1/resume", onKey(""))
	equal(t, "after the pause", coming(), "15 16 17")
	post[wire.CancelResult](r, "/v1/cancel", onKey(""))
	equal(t, "after its end", coming(), "")
}
