package main

import (
	"fmt"
	"io"
)

// target bounds a figure: by a ratio to another figure of the same run or, with no other, by a number.
type target struct {
	what       string
	ours, over cell
	isCeiling  bool
	bound      float64
}

func targets() (all []target) {
	for _, row := range []struct {
		what        string
		measure     measure
		peer        string
		plain, slow float64
	}{
		{"Schedules, 64 callers, over asynq", scheduleRate, nameAsynq, 0.6, 0.7},
		{"Cancels over asynq", cancelRate, nameAsynq, 0.8, 1},
		{"Drain over asynq with 8 servers of 4", drainRate, nameAsynq, 1.2, 2},
		{"Lateness p99 at 1,000/s, over River's", flowP99, nameRiver, 0.1, 0.5},
		{"Whole lives with a retention of 5 s, over River", livesRate, nameRiver, 3, 3},
	} {
		on := func(disk disk, bound float64) target {
			ours, peer := cell{row.measure, disk, nameEmbedded}, cell{row.measure, disk, row.peer}
			return target{row.what, ours, peer, row.measure == flowP99, bound}
		}
		all = append(all, on(plainDisk, row.plain), on(slowDisk, row.slow))
	}

	plain := func(m measure, system string) cell { return cell{m, plainDisk, system} }
	atMost := func(bound float64, what string, ours, over cell) target { return target{what, ours, over, true, bound} }
	return append(all,
		atMost(1, "Lateness p99 on three nodes, over the NATS scheduler's",
			plain(flowP99, nameClusterNoRemoval), plain(flowP99, nameNATSCluster)),
		atMost(1, "The same with the cleaner at work", plain(flowP99, nameCluster), plain(flowP99, nameNATSCluster)),
		atMost(250, string(smallMemory), plain(smallMemory, nameServe), cell{}),
		atMost(1000, string(largeMemory), plain(largeMemory, nameServe), cell{}),
		atMost(1.25, "CPU for a run, 100,000 series over 10,000",
			plain(manySeriesCPU, nameEmbedded), plain(fewSeriesCPU, nameEmbedded)),
		atMost(1.25, "CPU for a run, 50,000 tenants over 5,000",
			plain(manyTenantsCPU, nameEmbedded), plain(fewTenantsCPU, nameEmbedded)),
		atMost(0, string(raceWrong), plain(raceWrong, nameEmbedded), cell{}),
	)
}

func (t target) goal() string {
	if t.isCeiling {
		return fmt.Sprintf("at most %g", t.bound)
	}
	return fmt.Sprintf("at least %g", t.bound)
}

// judge returns how the results stand to a target, or "" if it was not measured.
func (r *results) judge(t target) (standing string, met bool) {
	value, measured := r.figure(t.ours)
	if !measured {
		return "", false
	}
	standing = number(value)
	if t.over != (cell{}) {
		other, measured := r.figure(t.over)
		if !measured {
			return "", false
		}
		value /= other
		standing = fmt.Sprintf("%.3g", value)
	}
	if flaw := r.flaw(t.ours); flaw != "" {
		return standing + ", but " + flaw, false
	}
	if t.isCeiling {
		return standing, value <= t.bound
	}
	return standing, value >= t.bound
}

// flaw says why a figure does not count, however good it is.
func (r *results) flaw(c cell) string {
	beside := func(m measure) float64 {
		value, _ := r.figure(cell{m, c.disk, c.system})
		return value
	}
	switch {
	case c.measure == raceWrong && beside(raceCancelled) == 0:
		return "no cancel won"
	case c.measure == livesRate && !removalKeptUp(beside(livesOldest), beside(livesRemoved)):
		return "removal fell behind"
	case c.measure == flowP99 && beside(flowMissed) > 0:
		return "actions were missed"
	}
	return ""
}

func (r *results) printTargets(w io.Writer) {
	var rows [][]string
	met := 0
	for _, t := range targets() {
		standing, ok := r.judge(t)
		if standing == "" {
			continue
		}
		verdict := "**no**"
		if ok {
			verdict = "yes"
			met++
		}
		rows = append(rows, []string{t.what, string(t.ours.disk), t.goal(), standing, verdict})
	}
	printTable(w, []string{"Measure", "Disk", "Target", "Result", "Met"}, rows)
	fmt.Fprintf(w, "targets met: %d of %d", met, len(targets()))
	if left := len(targets()) - len(rows); left > 0 {
		fmt.Fprintf(w, ", with %d not measured", left)
	}
	fmt.Fprintln(w)
}
