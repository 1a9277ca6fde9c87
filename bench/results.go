package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

type measure string

const (
	scheduleRate measure = "Schedules/s, 64 callers"
	cancelRate   measure = "Cancels/s, 64 callers"
	drainRate    measure = "Drain/s"

	flowP50    measure = "Flow: lateness p50, ms"
	flowP99    measure = "Flow: lateness p99, ms"
	flowMax    measure = "Flow: largest lateness, ms"
	flowMissed measure = "Flow: not scheduled in time, or not run"

	livesRate    measure = "Whole lives/s"
	livesOldest  measure = "Lives: oldest record at the end, s"
	livesRemoved measure = "Lives: all removed after the end, s"

	smallMemory    measure = "Peak resident while loading 100,000, MB"
	largeMemory    measure = "Peak resident while loading a million, MB"
	fewSeriesCPU   measure = "CPU for a run with 10,000 series, µs"
	manySeriesCPU  measure = "CPU for a run with 100,000 series, µs"
	fewTenantsCPU  measure = "CPU for a run with 5,000 tenants, µs"
	manyTenantsCPU measure = "CPU for a run with 50,000 tenants, µs"

	raceCancelled measure = "Race: told cancelled"
	raceWrong     measure = "Race: told cancelled, yet ran"
	diskEach      measure = "Disk for each pending action, B"
)

type cell struct {
	measure measure
	disk    disk
	system  string
}

type results struct {
	values map[cell][]float64
	notes  map[cell]string
}

func newResults() *results {
	return &results{values: map[cell][]float64{}, notes: map[cell]string{}}
}

// add takes in the report of a trial that has passed its checks.
func (r *results) add(system string, disk disk, found report) {
	for m, value := range found.Figures {
		c := cell{m, disk, system}
		r.values[c] = append(r.values[c], value)
	}
	for m, text := range found.Notes {
		r.notes[cell{m, disk, system}] = text
	}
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
	case flowMax, livesOldest, livesRemoved:
		return slices.Max(values), true
	}
	return r.median(c)
}

func (r *results) print(w io.Writer) {
	r.printMeasures(w, scheduleRate, cancelRate, drainRate, livesRate, livesOldest, livesRemoved)
	r.printMeasures(w, flowP50, flowP99, flowMax, flowMissed)
	r.printMeasures(w, smallMemory, largeMemory, fewSeriesCPU, manySeriesCPU, fewTenantsCPU, manyTenantsCPU)
	r.printMeasures(w, raceCancelled, raceWrong, diskEach)
	r.printTargets(w)
}

// printMeasures leaves out the rows and the systems that have no figure.
func (r *results) printMeasures(w io.Writer, measures ...measure) {
	measured := map[string]bool{}
	for c := range r.values {
		measured[c.system] = measured[c.system] || slices.Contains(measures, c.measure)
	}
	header := []string{"Measure", "Disk"}
	for _, c := range contenders() {
		if measured[c.name] {
			header = append(header, c.name)
		}
	}
	var rows [][]string
	var notes []string
	for _, m := range measures {
		for _, disk := range []disk{plainDisk, slowDisk} {
			row := []string{string(m), string(disk)}
			for _, system := range header[2:] {
				c, text := cell{m, disk, system}, ""
				if value, ok := r.figure(c); ok {
					text = number(value)
				}
				if r.notes[c] != "" {
					notes = append(notes, fmt.Sprintf("%s, %s disk (%s): %s.", system, disk, m, r.notes[c]))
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
