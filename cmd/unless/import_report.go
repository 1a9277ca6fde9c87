package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/cmd/unless/internal/terminal"
)

// particulars matches what differs between two messages of one cause: values, numbers, dates and a parser's details.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\(.*\)|\d+ [A-Z][a-z]+ \d+|\d+`)

// endImport prints what became of the rows, also when it failed part of the way.
func (a *app) endImport(path string, report importReport, failure error) error {
	a.noteByCause(path, report.Problems, report.total, func(message string) string { return particulars.ReplaceAllString(message, "") })
	var idle []sheet.Problem
	for _, row := range report.Rows {
		switch row.Outcome {
		case action.Stale:
			idle = append(idle, sheet.Problem{Line: row.Line, Message: "stale: its time is before all that the server remembers of the key, " +
				"so it may have run already; to run it anyway, add --backfill"})
		case action.Cancelled:
			idle = append(idle, sheet.Problem{Line: row.Line,
				Message: "cancelled, and will not run; for the cause, run: " + a.suggest("show", row.Kind, row.Key)})
		}
	}
	a.noteByCause(path, idle, report.total, func(message string) string { return strings.Fields(message)[0] })
	switch {
	case a.asJSON:
		if err := a.printJSON(report); err != nil {
			return err
		}
	case len(report.Outcomes) > 0:
		a.printf("%s: %s", count(len(report.Rows), "row"), report.Outcomes)
	case failure != nil:
	case len(report.Rows) == 0:
		a.printf("The file has no rows, so nothing was scheduled.")
	default:
		a.printRows(report.Rows)
		a.printf("%s checked. Nothing was scheduled; leave out --dry-run to go ahead.", count(len(report.Rows), "row"))
	}
	if failure != nil {
		return failure
	}
	return report.Outcomes.verdict()
}

// noteByCause prints a cause once if it affects every row or many, so that it does not bury the others.
func (a *app) noteByCause(path string, problems []sheet.Problem, rows int, causeOf func(message string) string) {
	const few = 3
	causes, lines := make([]string, len(problems)), map[string][]int{}
	for i, problem := range problems {
		causes[i] = causeOf(problem.Message)
		lines[causes[i]] = append(lines[causes[i]], problem.Line)
	}
	for i, problem := range problems {
		switch same := lines[causes[i]]; {
		case len(same) == 1 || len(same) <= few && len(same) < rows:
			a.notef("%s: line %d: %s", path, problem.Line, problem.Message)
		case problem.Line != same[0]:
		case len(same) == rows:
			a.notef("%s: all %d rows, such as line %d: %s", path, rows, problem.Line, problem.Message)
		default:
			a.notef("%s: %d rows (lines %s), such as line %d: %s", path, len(same), lineRanges(same), problem.Line, problem.Message)
		}
	}
}

// lineRanges writes rising numbers like "2-40, 43".
func lineRanges(lines []int) string {
	const maxRanges = 20
	var ranges []string
	for len(lines) > 0 && len(ranges) < maxRanges {
		n := 1
		for n < len(lines) && lines[n] == lines[0]+n {
			n++
		}
		text := fmt.Sprint(lines[0])
		if n > 1 {
			text += fmt.Sprintf("-%d", lines[n-1])
		}
		ranges, lines = append(ranges, text), lines[n:]
	}
	if len(lines) > 0 {
		ranges = append(ranges, "and more, which --json lists")
	}
	return strings.Join(ranges, ", ")
}

// noteUnusedTime gives the command that reads a column as the time of day.
func (a *app) noteUnusedTime(path string, f importFlags, unused sheet.UnusedTime, scheduling bool) {
	note := fmt.Sprintf("dates with no time of day are read as midnight, though column %q looks like times of day (%q on line %d); to use it, ",
		unused.At[1], unused.Example, unused.Line)
	if scheduling {
		note += "cancel the rows that this import schedules for midnight, "
	}
	if unused.Obstacle != nil {
		note += fmt.Sprintf("mend line %d (%s), ", unused.Obstacle.Line, unused.Obstacle.Message)
	}
	if scheduling || unused.Obstacle != nil {
		note += "and then "
	}
	f.options.Columns.At = unused.At[:]
	a.notef("%s: %srun: %s", path, note, a.importAgain(path, f))
}

// importAgain writes the command that imports a file with these flags.
func (a *app) importAgain(path string, f importFlags) string {
	if path != "-" && strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	words := []string{a.suggest("import"), terminal.Word(path)}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, terminal.Word(value))
			}
		}
	}
	o := f.options
	add("--kind", o.Kind)
	add("--key-column", o.Columns.Key)
	add("--at-column", o.Columns.At...)
	add("--tenant-column", o.Columns.Tenant)
	add("--tags-column", o.Columns.Tags)
	if o.Times.Zone != nil {
		add("--tz", o.Times.Zone.String())
	}
	add("--date-order", string(o.Times.Order))
	add("--encoding", o.Encoding)
	add("--label", o.Label)
	if f.backfill {
		words = append(words, "--backfill")
	}
	if f.dryRun {
		words = append(words, "--dry-run")
	}
	return strings.Join(words, " ")
}

func (a *app) printRows(rows []importedRow) {
	hasLabels := slices.ContainsFunc(rows, func(row importedRow) bool { return row.Tenant != "" || row.Tags != action.Tags{} })
	table := [][]string{{"LINE", "KIND", "KEY", "WHEN", "TENANT", "TAGS", "PAYLOAD"}}
	for _, row := range rows {
		when := row.At.Format(time.RFC3339Nano)
		if row.After != nil {
			when = "after " + row.After.String()
		}
		table = append(table, []string{fmt.Sprint(row.Line), row.Kind, row.Key, when, row.Tenant, strings.Join(row.Tags.List(), ", "),
			terminal.Shorten(compact(row.Payload), maxCellLength)})
	}
	if !hasLabels {
		for i := range table {
			table[i] = slices.Delete(table[i], 4, 6)
		}
	}
	terminal.Table(a.stdout, table)
}
