package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// importReport is the JSON of an import.
type importReport struct {
	DryRun   bool            `json:"dry_run"`
	Rows     []importedRow   `json:"rows"`
	Outcomes exit.Tally      `json:"outcomes"`
	Problems []sheet.Problem `json:"problems"`
	// Undecided has the keys that stopped the import.
	Undecided []undecidedKey `json:"undecided"`
	// Replaced counts the outcomes of the cancels of --mode replace.
	Replaced exit.Tally `json:"replaced"`
	// total counts the good rows and the bad.
	total int
}

type importedRow struct {
	Line int `json:"line"`
	wire.ScheduleRequest
	// Outcome is empty for a row that was not sent, or was refused.
	Outcome action.Outcome `json:"outcome,omitempty"`

	step    rowStep
	refusal string
}

type undecidedKey struct {
	Kind    string `json:"kind"`
	Key     string `json:"key"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// particulars matches what differs between two messages of one cause: values, numbers, dates and a parser's details.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\(.*\)|\d+ [A-Z][a-z]+ \d+|\d+`)

// endImport prints what became of the rows, also when it failed part of the way.
func (c *command) endImport(report *importReport, failure error) error {
	slices.SortStableFunc(report.Problems, func(a, b sheet.Problem) int { return a.Line - b.Line })
	c.noteByCause(report.Problems, report.total, func(message string) string {
		return particulars.ReplaceAllString(message, "")
	})
	var idle []sheet.Problem
	for _, row := range report.Rows {
		switch row.Outcome {
		case action.Stale:
			idle = append(idle,
				sheet.Problem{Line: row.Line, Message: "stale: its time or --issued-at is before all that the server " +
					"remembers of the key, so it may have run already; to run it anyway, " +
					"add --backfill and give no --issued-at"})
		case action.Cancelled:
			idle = append(idle, sheet.Problem{Line: row.Line,
				Message: "cancelled, and will not run; for the cause, run: " + c.Suggest("show", row.Kind, row.Key)})
		}
	}
	c.noteByCause(idle, report.total, func(message string) string { return strings.Fields(message)[0] })
	switch {
	case c.AsJSON:
		if err := c.PrintJSON(report); err != nil {
			return err
		}
	case len(report.Outcomes) > 0:
		c.Printf("%s: %s", phrase.Count(len(report.Rows), "row"), report.Outcomes)
		if len(report.Replaced) > 0 {
			c.Printf("Not in the file: %s", report.Replaced)
		}
	case failure != nil:
	case len(report.Rows) == 0:
		c.Printf("The file has no rows, so nothing was scheduled.")
	default:
		c.printRows(report.Rows)
		c.Printf("%s checked. Nothing was scheduled; leave out --dry-run to go ahead.",
			phrase.Count(len(report.Rows), "row"))
	}
	if failure != nil {
		return failure
	}
	return cmp.Or(report.Outcomes.Verdict(), report.Replaced.Verdict())
}

// noteByCause prints a cause once if it affects every row or many, so that it does not bury the others.
func (c *command) noteByCause(problems []sheet.Problem, rows int, causeOf func(message string) string) {
	const few = 3
	causes, lines := make([]string, len(problems)), map[string][]int{}
	for i, problem := range problems {
		causes[i] = causeOf(problem.Message)
		lines[causes[i]] = append(lines[causes[i]], problem.Line)
	}
	for i, problem := range problems {
		switch same := lines[causes[i]]; {
		case len(same) == 1 || len(same) <= few && len(same) < rows:
			c.Notef("%s: line %d: %s", c.path, problem.Line, problem.Message)
		case problem.Line != same[0]:
		case len(same) == rows:
			c.Notef("%s: all %d rows, such as line %d: %s", c.path, rows, problem.Line, problem.Message)
		default:
			c.Notef("%s: %d rows (lines %s), such as line %d: %s",
				c.path, len(same), lineRanges(same), problem.Line, problem.Message)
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
func (c *command) askToDecide(undecided []undecidedKey, choices importChoices) error {
	for _, key := range undecided[:min(len(undecided), maxNamedKeys)] {
		c.Notef("%s: line %d: %s %s %s", c.path, key.Line, key.Kind, terminal.Word(key.Key), key.Message)
	}
	if len(undecided) > maxNamedKeys {
		c.Notef("%s: and %d more, which --json lists", c.path, len(undecided)-maxNamedKeys)
	}
	c.Notef("To decide, give one of these:")
	c.Notef("  --mode add        Schedule the new rows, and keep what is waiting.")
	c.Notef("  --mode replace    Schedule the new rows, and cancel what is waiting on their keys but is not in the file.")
	if choices.issuedAt.IsZero() {
		c.Notef("  --issued-at TIME  The file was made at that time. What was cancelled, " +
			"replaced or moved since stays so.")
	}
	return fmt.Errorf("%s and the server differ on %s, so nothing was changed",
		c.path, phrase.Count(len(undecided), "key"))
}

// notePlan tells a dry run what the import would do beside scheduling.
func (c *command) notePlan(im *importer) {
	known, changed := len(im.rowsWith(stepNone)), len(im.rowsWith(stepUpdate, stepRelabel))
	replaced := 0
	for _, key := range im.keys {
		replaced += len(key.replaced)
	}
	var plan phrase.List
	plan.Add(known > 0, "%s would change nothing", phrase.Count(known, "row"))
	plan.Add(changed > 0, "%s would be updated", phrase.Count(changed, "row"))
	plan.Add(replaced > 0, "%s that the file lacks would be cancelled", phrase.Count(replaced, "waiting action"))
	if len(plan) > 0 {
		c.Notef("%s: %s", c.path, &plan)
	}
}

// checkReplaced names the keys that keep an action which the file lacks, because a new row of theirs will not run.
func (c *command) checkReplaced(keys []*importedKey) error {
	kept := slices.DeleteFunc(slices.Clone(keys), func(key *importedKey) bool { return len(key.replaced) == 0 })
	if len(kept) == 0 {
		return nil
	}
	c.Notef("%s: nothing was replaced on %s, such as %s, since a new row there is cancelled or stale",
		c.path, phrase.Count(len(kept), "key"), kept[0])
	return exit.ErrUnstopped
}

func (c *command) printRows(rows []importedRow) {
	hasLabels := slices.ContainsFunc(rows, func(row importedRow) bool {
		return row.Tenant != "" || row.Tags != action.Tags{}
	})
	table := [][]string{{"LINE", "KIND", "KEY", "WHEN", "TENANT", "TAGS", "PAYLOAD"}}
	for _, row := range rows {
		when := row.At.Format(time.RFC3339Nano)
		if row.After != nil {
			when = "after " + row.After.String()
		}
		table = append(table,
			[]string{fmt.Sprint(row.Line), row.Kind, row.Key, when, row.Tenant, strings.Join(row.Tags.List(), ", "),
				terminal.Shorten(terminal.CompactJSON(row.Payload), terminal.MaxCellLength)})
	}
	if !hasLabels {
		for i := range table {
			table[i] = slices.Delete(table[i], 4, 6)
		}
	}
	terminal.Table(c.Stdout, table)
}
