//go:build unix

package main

import (
	"testing"
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
)

func TestEveryCommandOnAKeyKeepsToItsTenant(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule a k --every 1h --tenant north", 0)
	s.do("schedule a other --after 1h --tenant north", 0)
	for _, step := range []struct {
		line string
		code int
	}{
		{"update --payload 1", 0}, {"reschedule --after 5h", 0}, {"retry", 3}, {"compensate", 3},
		{"skip", 0}, {"pause", 0}, {"resume", 0}, {"cancel --seal", 0}, {"erase", 0},
	} {
		s.on("a", "k", step.line+" --tenant south", 1, "belongs to another tenant")
		s.on("a", "k", step.line+" --tenant north", step.code)
	}
	s.wantKeys("--state waiting", "other")
}

func TestAScheduleTellsOfWhatItSpares(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule hold overdue --after 0s --id old", 0)
	told := s.do("schedule hold overdue --after 1h", 0, "spared: hold overdue is waiting", "already due")
	s.follow(told, "cancel", 0, "cancelled: hold overdue", "id old")
	lacks(t, s.do("schedule hold overdue --after 2h", 0, "replaced: ").output(), "spared")

	s.do("schedule hold later --after 1h --mode add --id new", 0)
	stamp := phrase.ExactInstant(time.Now().Add(-time.Minute))
	told = s.do("schedule hold later --after 2h --issued-at "+stamp, 0, "spared: hold later", "after this schedule")
	s.follow(told, "cancel", 0, "cancelled: hold later", "id new")
}

func TestACancelSaysThatAProgramWillBringItsSeriesBack(t *testing.T) {
	t.Parallel()
	const declare, warning = "schedule report k --every 1h --tenant north", "will bring it back"
	s := serve(t, nil, "--sync", "interval")
	s.do(declare, 0)
	lacks(t, s.do("cancel report k", 0, "ended: the series").output(), warning)

	for _, cancel := range []string{"cancel --tenant north", "cancel --kind report", "cancel report k --json"} {
		s.do(declare, 0, "is active")
		s.do(cancel, 0, warning)
	}
	s.do(declare, 0)
	told := s.do("cancel report k", 0, warning)
	s.do(declare, 0)
	s.follow(told, "pause", 0, "paused: ")
	s.do(declare, 0, "stays paused")
	s.do("cancel report k", 0, warning)

	lacks(t, s.follow(told, "cancel", 0).output(), warning)
	s.do("series", 0, "ended (sealed)")
	s.do("show report k", 0, "Series ended (sealed)")
	s.follow(s.do(declare, 0, "cancelled: ", "the series is sealed"), "erase", 0, "erased: ")
	s.do(declare, 0, "is active")
}
