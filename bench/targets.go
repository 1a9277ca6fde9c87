package main

import (
	"fmt"
	"io"
	"slices"
)

// flowLimitMillis is how late an action of the flow may be.
const flowLimitMillis = 250

// target bounds a figure of ours: by a ratio to a peer's figure in the same run or, with no peer, by a number.
type target struct {
	ours, peer cell
	bound      float64
}

func targets() []target {
	like := func(m measure, sync syncMode, ratio float64, peer string) target {
		return target{cell{m, sync, nameEmbedded}, cell{m, sync, peer}, ratio}
	}
	ours := func(m measure, sync syncMode) cell { return cell{m, sync, nameEmbedded} }
	natsLateness := cell{latenessP99, syncInterval, nameNATS}
	return []target{
		like(scheduleRate, syncInterval, 1, nameAsynq), like(scheduleRate, syncAlways, 4, nameRiver),
		like(bulkRate, syncInterval, 1, nameRiver), like(bulkRate, syncAlways, 1, nameRiver),
		like(cancelRate, syncInterval, 1, nameAsynq), like(cancelRate, syncAlways, 4, nameRiver),
		{ours(coldCancelRate, syncInterval), cell{cancelRate, syncInterval, nameRiver}, 3},
		{ours(coldCancelRate, syncAlways), cell{cancelRate, syncAlways, nameRiver}, 3},
		like(drainRate, syncInterval, 1.1, nameAsynq), like(drainRate, syncAlways, 1, nameAsynq), like(drainRate, syncAlways, 1.2, nameRiver),
		{ours(latenessP99, syncInterval), natsLateness, 1. / 20}, {ours(latenessP99, syncAlways), natsLateness, 1. / 5},
		{ours: ours(raceWrong, syncInterval)}, {ours: ours(raceWrong, syncAlways)},

		like(livesRate, syncAlways, 2, nameRiver), like(livesRate, syncAlways, 0.8, nameNoRemoval),
		like(flowP99, syncAlways, 0.25, nameRiver), {ours: ours(flowMax, syncAlways), bound: flowLimitMillis},
		{ours: cell{flowEnd, syncAlways, nameCluster}, bound: flowLimitMillis},
		{cell{flowP99, syncAlways, nameCluster}, cell{flowP99, syncAlways, nameNATSCluster}, 1},
		like(defaultDrainRate, syncAlways, 2, nameAsynq),
		{cell{servedRate, syncAlways, nameHTTP}, ours(servedRate, syncAlways), 0.7},
		like(diskEach, syncAlways, 1, nameAsynq),
	}
}

func (t target) isCeiling() bool {
	return slices.Contains([]measure{latenessP99, raceWrong, flowP99, flowMax, flowEnd, diskEach}, t.ours.measure)
}

func (t target) goal() string {
	switch {
	case t.ours.measure == raceWrong:
		return "none"
	case t.ours.measure == flowEnd:
		return fmt.Sprintf("keeps up: at most %g", t.bound)
	case t.peer == cell{}:
		return fmt.Sprintf("at most %g", t.bound)
	case t.isCeiling():
		return fmt.Sprintf("at most %gx %s", t.bound, t.peer.system)
	}
	return fmt.Sprintf("at least %gx %s", t.bound, t.peer.system)
}

// judge returns how a system stands to a target, or "" if it has no figure. A target that was not measured is not met.
func (r *results) judge(t target, system string) (standing string, met bool) {
	figure := func(m measure) float64 {
		value, _ := r.figure(cell{m, t.ours.sync, system})
		return value
	}
	value, measured := r.figure(cell{t.ours.measure, t.ours.sync, system})
	if !measured {
		return "", false
	}
	standing = number(value)
	if t.peer != (cell{}) {
		theirs, ok := r.figure(t.peer)
		if !ok {
			return "peer not measured", false
		}
		value /= theirs
		standing = fmt.Sprintf("%.2fx", value)
		if t.isCeiling() {
			standing = fmt.Sprintf("%.3fx", value)
		}
	}
	switch t.ours.measure {
	case raceWrong:
		return standing + " of " + number(figure(raceCancelled)), value == 0 && figure(raceCancelled) > 0
	case livesRate:
		if !removalKeptUp(figure(livesOldest), figure(livesRemoved)) {
			return standing + ", but removal fell behind", false
		}
	case flowP99, flowMax, flowEnd:
		if figure(flowMissed) > 0 {
			return standing + ", with actions missed", false
		}
	}
	if t.isCeiling() {
		return standing, value <= t.bound
	}
	return standing, value >= t.bound
}

func (r *results) printTargets(w io.Writer) {
	var rows [][]string
	met := 0
	for _, t := range targets() {
		standing, ok := r.judge(t, t.ours.system)
		separate, _ := r.judge(t, nameSeparate)
		if standing == "" && separate == "" {
			continue
		}
		what := string(t.ours.measure)
		if t.ours.system != nameEmbedded {
			what += " (" + t.ours.system + ")"
		}
		rows = append(rows, []string{what, string(t.ours.sync), t.goal(), standing, verdict(ok, &met), separate})
	}
	printTable(w, []string{"Measure", "Sync", "Target", "Result", "Met", "Separate broker"}, rows)
	fmt.Fprintf(w, "targets met: %d of %d", met, len(targets()))
	if left := len(targets()) - len(rows); left > 0 {
		fmt.Fprintf(w, ", with %d not measured", left)
	}
	fmt.Fprintln(w)
}

// verdict also counts the targets that are met.
func verdict(ok bool, met *int) string {
	if !ok {
		return "**no**"
	}
	*met++
	return "yes"
}
