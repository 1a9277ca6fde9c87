package main

import (
	"fmt"
	"io"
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

// figure is the median, but the sum for the race, where one wrong answer must not be voted away.
func (r *results) figure(c cell) (sum float64, ok bool) {
	if c.measure != raceCancelled && c.measure != raceWrong {
		return r.median(c)
	}
	for _, value := range r.values[c] {
		sum += value
	}
	return sum, len(r.values[c]) > 0
}

func (r *results) print(w io.Writer) {
	header := []string{"Measure", "Sync"}
	for _, c := range contenders() {
		header = append(header, c.name)
	}
	var rows [][]string
	var notes []string
	for _, m := range []measure{scheduleRate, bulkRate, cancelRate, coldCancelRate, drainRate, latenessP50, latenessP99, raceCancelled, raceWrong} {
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
	printTable(w, header, rows)
	for _, note := range notes {
		fmt.Fprintln(w, note)
	}
	r.printTargets(w)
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
