package main

import (
	"fmt"
	"io"
)

// target is a ratio to a peer's figure in the same run. It is a ceiling for lateness, and a floor otherwise.
type target struct {
	measure measure
	sync    syncMode
	ratio   float64
	peer    cell
}

func targets() []target {
	like := func(m measure, sync syncMode, ratio float64, peer string) target {
		return target{m, sync, ratio, cell{m, sync, peer}}
	}
	natsLateness := cell{latenessP99, syncInterval, nameNATS}
	return []target{
		like(scheduleRate, syncInterval, 1, nameAsynq), like(scheduleRate, syncAlways, 4, nameRiver),
		like(bulkRate, syncInterval, 1, nameRiver), like(bulkRate, syncAlways, 1, nameRiver),
		like(cancelRate, syncInterval, 1, nameAsynq), like(cancelRate, syncAlways, 4, nameRiver),
		{coldCancelRate, syncInterval, 3, cell{cancelRate, syncInterval, nameRiver}},
		{coldCancelRate, syncAlways, 3, cell{cancelRate, syncAlways, nameRiver}},
		like(drainRate, syncInterval, 1.1, nameAsynq), like(drainRate, syncAlways, 1, nameAsynq),
		{latenessP99, syncInterval, 1. / 20, natsLateness}, {latenessP99, syncAlways, 1. / 5, natsLateness},
		{measure: raceWrong, sync: syncInterval}, {measure: raceWrong, sync: syncAlways},
	}
}

// judge returns how a system stands to a target. A target that was not measured is not met.
func (r *results) judge(t target, system string) (standing string, met bool) {
	ours, measured := r.figure(cell{t.measure, t.sync, system})
	if t.measure == raceWrong && measured {
		told, _ := r.figure(cell{raceCancelled, t.sync, system})
		return number(ours) + " of " + number(told), ours == 0 && told > 0
	}
	theirs, ok := r.figure(t.peer)
	if !measured || !ok {
		return "not measured", false
	}
	if t.measure == latenessP99 {
		return fmt.Sprintf("%.3fx", ours/theirs), ours/theirs <= t.ratio
	}
	return fmt.Sprintf("%.2fx", ours/theirs), ours/theirs >= t.ratio
}

func (r *results) printTargets(w io.Writer) {
	var rows [][]string
	met := 0
	for _, t := range targets() {
		goal := fmt.Sprintf("at least %gx %s", t.ratio, t.peer.system)
		switch t.measure {
		case raceWrong:
			goal = "none"
		case latenessP99:
			goal = fmt.Sprintf("at most %gx %s", t.ratio, t.peer.system)
		}
		embedded, ok := r.judge(t, nameEmbedded)
		separate, _ := r.judge(t, nameSeparate)
		rows = append(rows, []string{string(t.measure), string(t.sync), goal, embedded, verdict(ok, &met), separate})
	}
	printTable(w, []string{"Measure", "Sync", "Target", "Embedded", "Met", "Separate broker"}, rows)
	fmt.Fprintf(w, "targets met: %d of %d\n", met, len(rows))
}

// verdict also counts the targets that are met.
func verdict(ok bool, met *int) string {
	if !ok {
		return "**no**"
	}
	*met++
	return "yes"
}
