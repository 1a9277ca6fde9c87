package main

import (
	"cmp"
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
func (a *app) endImport(path string, report *importReport, failure error) error {
	slices.SortStableFunc(report.Problems, func(a, b sheet.Problem) int { return a.Line - b.Line })
	a.noteByCause(path, report.Problems, report.total, func(message string) string { return particulars.ReplaceAllString(message, "") })
	var idle []sheet.Problem
	for _, row := range report.Rows {
		switch row.Outcome {
		case action.Stale:
			idle = append(idle, sheet.Problem{Line: row.Line, Message: "stale: its time or --issued-at is before all that the server " +
				"remembers of the key, so it may have run already; to run it anyway, add --backfill and give no --issued-at"})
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
		if len(report.Replaced) > 0 {
			a.printf("Not in the file: %s", report.Replaced)
		}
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
	return cmp.Or(report.Outcomes.verdict(), report.Replaced.verdict())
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

// maxNamedKeys bounds the keys that a text names. The JSON has all.
const maxNamedKeys = 20

// askToDecide names the keys on which the file and the server differ, and the flags that settle it.
func (a *app) askToDecide(path string, undecided []undecidedKey, choices importChoices) error {
	for _, key := range undecided[:min(len(undecided), maxNamedKeys)] {
		a.notef("%s: line %d: %s %s %s", path, key.Line, key.Kind, terminal.Word(key.Key), key.Message)
	}
	if len(undecided) > maxNamedKeys {
		a.notef("%s: and %d more, which --json lists", path, len(undecided)-maxNamedKeys)
	}
	a.notef("To decide, give one of these:")
	a.notef("  --mode add        Schedule the new rows, and keep what is waiting.")
	a.notef("  --mode replace    Schedule the new rows, and cancel what is waiting on their keys but is not in the file.")
	if choices.issuedAt.IsZero() {
		a.notef("  --issued-at TIME  The file was made at that time. What was cancelled, replaced or moved since stays so.")
	}
	return fmt.Errorf("%s and the server differ on %s, so nothing was changed", path, count(len(undecided), "key"))
}

// notePlan tells a dry run what the import would do beside scheduling.
func (a *app) notePlan(path string, im *importer) {
	known, changed := len(im.rowsWith(stepNone)), len(im.rowsWith(stepUpdate, stepRelabel))
	replaced := 0
	for _, key := range im.keys {
		replaced += len(key.replaced)
	}
	var plan phrases
	plan.add(known > 0, "%s would change nothing", count(known, "row"))
	plan.add(changed > 0, "%s would be updated", count(changed, "row"))
	plan.add(replaced > 0, "%s that the file lacks would be cancelled", count(replaced, "waiting action"))
	if len(plan) > 0 {
		a.notef("%s: %s", path, &plan)
	}
}

// checkReplaced names the keys that keep an action which the file lacks, because a new row of theirs will not run.
func (a *app) checkReplaced(path string, keys []*importedKey) error {
	kept := slices.DeleteFunc(slices.Clone(keys), func(key *importedKey) bool { return len(key.replaced) == 0 })
	if len(kept) == 0 {
		return nil
	}
	a.notef("%s: nothing was replaced on %s, such as %s, since a new row there is cancelled or stale",
		path, count(len(kept), "key"), kept[0])
	return errUnstopped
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
