package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

type measure string

const (
	scheduleRate   measure = "Schedule/s, 64 callers"
	bulkRate       measure = "Bulk schedule/s"
	cancelRate     measure = "Cancel/s, 64 callers"
	coldCancelRate measure = "Cancel/s of keys never seen"
	drainRate      measure = "Drain/s"
	latenessP50    measure = "Lateness p50 at 1,000/s, ms"
	latenessP99    measure = "Lateness p99 at 1,000/s, ms"
	raceCancelled  measure = "Race: told cancelled"
	raceWrong      measure = "Race: told cancelled, yet ran"

	livesRate        measure = "Whole lives/s"
	livesOldest      measure = "Lives: oldest record at the end, s"
	livesRemoved     measure = "Lives: all removed after the end, s"
	flowP50          measure = "Flow: lateness p50, ms"
	flowP99          measure = "Flow: lateness p99, ms"
	flowMax          measure = "Flow: largest lateness, ms"
	flowEnd          measure = "Flow: lateness p50 of the last tenth, ms"
	flowMissed       measure = "Flow: not scheduled in time, or not run"
	defaultDrainRate measure = "Drain/s, default concurrency"
	servedRate       measure = "Schedule/s beside workers, 64 callers"
	diskEach         measure = "Disk for each pending action, B"
)

type cell struct {
	measure measure
	sync    syncMode
	system  string
}

type results struct {
	values   map[cell][]float64
	notes    map[cell]string
	lateness map[cell][]time.Duration
}

func newResults() *results {
	return &results{values: map[cell][]float64{}, notes: map[cell]string{}, lateness: map[cell][]time.Duration{}}
}

func (r *results) add(c cell, value float64) { r.values[c] = append(r.values[c], value) }

// merge takes in the figures of a trial that has passed its checks.
func (r *results) merge(trial *results) {
	for c, values := range trial.values {
		r.values[c] = append(r.values[c], values...)
	}
	for c, late := range trial.lateness {
		r.lateness[c] = append(r.lateness[c], late...)
	}
	maps.Copy(r.notes, trial.notes)
}

func (r *results) note(c cell, text string) {
	if text != "" {
		r.notes[c] = text
	}
}

func (r *results) addLateness(system string, sync syncMode, late []time.Duration) {
	c := cell{latenessP99, sync, system}
	r.lateness[c] = append(r.lateness[c], late...)
}

func (r *results) median(c cell) (float64, bool) {
	values := slices.Sorted(slices.Values(r.values[c]))
	if len(values) == 0 {
		return 0, false
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, true
}

// figure is the median, but the sum or the largest where one bad round must not be voted away.
func (r *results) figure(c cell) (figure float64, ok bool) {
	values := r.values[c]
	if len(values) == 0 {
		return 0, false
	}
	switch c.measure {
	case raceCancelled, raceWrong, flowMissed:
		for _, value := range values {
			figure += value
		}
		return figure, true
	case flowMax, flowEnd, livesOldest, livesRemoved:
		return slices.Max(values), true
	}
	return r.median(c)
}

func (r *results) print(w io.Writer) {
	r.printMeasures(w, scheduleRate, bulkRate, cancelRate, coldCancelRate, drainRate, latenessP50, latenessP99, raceCancelled, raceWrong)
	r.printMeasures(w, livesRate, livesOldest, livesRemoved, flowP50, flowP99, flowMax, flowEnd, flowMissed, defaultDrainRate, servedRate, diskEach)
	r.printTargets(w)
}

// printMeasures leaves out the rows and the systems that have no figure.
func (r *results) printMeasures(w io.Writer, measures ...measure) {
	measured := map[string]bool{}
	for c := range r.values {
		measured[c.system] = measured[c.system] || slices.Contains(measures, c.measure)
	}
	header := []string{"Measure", "Sync"}
	for _, c := range contenders() {
		if measured[c.name] {
			header = append(header, c.name)
		}
	}
	var rows [][]string
	var notes []string
	for _, m := range measures {
		for _, sync := range []syncMode{syncInterval, syncAlways} {
			row := []string{string(m), string(sync)}
			for _, system := range header[2:] {
				c, text := cell{m, sync, system}, ""
				if value, ok := r.figure(c); ok {
					text = number(value)
				}
				if r.notes[c] != "" {
					notes = append(notes, fmt.Sprintf("%s, %s (%s): %s.", system, sync, m, r.notes[c]))
				}
				row = append(row, text)
			}
			if strings.Join(row[2:], "") != "" {
				rows = append(rows, row)
			}
		}
	}
	if len(rows) > 0 {
		printTable(w, header, rows)
	}
	for _, note := range notes {
		fmt.Fprintln(w, note)
	}
}

func printTable(w io.Writer, header []string, rows [][]string) {
	fmt.Fprintf(w, "\n| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprintln(w)
}

// number shows no more digits than repeat from run to run.
func number(value float64) string {
	format := "%.0f"
	if value != float64(int64(value)) && value > -100 && value < 100 {
		format = "%.1f"
	}
	if value != float64(int64(value)) && value >= 1000 {
		value = float64(int64(value/100+0.5) * 100)
	}
	return message.NewPrinter(language.English).Sprintf(format, value)
}
