package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

type importFlags struct {
	options          sheet.Options
	times            timeFlags
	mode             action.Mode
	issuedAt         string
	dryRun, backfill bool
	progress         string
}

// importReport is the JSON of an import.
type importReport struct {
	DryRun   bool            `json:"dry_run"`
	Rows     []importedRow   `json:"rows"`
	Outcomes tally           `json:"outcomes"`
	Problems []sheet.Problem `json:"problems"`
	// Undecided has the keys that stopped the import.
	Undecided []undecidedKey `json:"undecided"`
	// Replaced counts the outcomes of the cancels of --mode replace.
	Replaced tally `json:"replaced"`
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

func (a *app) importCommand() *cobra.Command {
	f := importFlags{progress: "auto"}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Schedule the rows of a CSV, .xlsx or JSON Lines file",
		Long: `Schedule the rows of a CSV, .xlsx or JSON Lines file. FILE may be - for standard input.

The columns are kind (or --kind), key, at or after, and payload. Without a payload
column, the remaining columns become the payload, as text. For a file whose columns
have other names, give --key-column and --at-column. A column named time, timezone,
tenant or tags is used as such.

The whole file is checked, also against the server, before anything is written.
Several rows for one key all stand. Importing a file again schedules nothing twice,
and updates the payloads that have changed. If a key has had a cancel, or has a
waiting action that is not in the file, --mode or --issued-at must decide.`,
		Example: `  unless import launches.csv --kind launch --tz Europe/Berlin --dry-run
  unless import gigs.csv --kind gig --tz UTC --key-column ID --at-column Date --at-column "Start Time"
  unless import reminders.jsonl`,
		Args: takes("FILE"),
		RunE: a.remote(func(cmd *cobra.Command, args []string) error { return a.importFile(cmd.Context(), args[0], f) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.options.Kind, "kind", "", "the kind of the rows that name none")
	flags.StringVar(&f.options.Columns.Key, "key-column", "", "the `column` with the keys, in place of key")
	flags.StringArrayVar(&f.options.Columns.At, "at-column", nil, "the `column` with the fire times, in place of at; give it twice for a date and a time of day")
	flags.StringVar(&f.options.Columns.Zone, "tz-column", "", "the `column` with each row's time zone")
	flags.StringVar(&f.options.Columns.Tenant, "tenant-column", "", "the `column` with each row's tenant")
	flags.StringVar(&f.options.Columns.Tags, "tags-column", "", "the `column` with each row's tags, such as a,b")
	flags.StringArrayVar(&f.options.Columns.Plain, "plain-column", nil,
		"a `column` that is only data for the payload, whatever its name suggests; may be repeated")
	flags.StringVar(&f.options.Sheet, "sheet", "", "the `name` of the sheet, in a workbook that has several")
	flags.StringVar(&f.options.Encoding, "encoding", "", "the encoding of a text file with no byte order mark (default UTF-8)")
	addChoice(cmd, &f.mode, "mode", "whether a key's waiting actions that are not in the file stay or are cancelled",
		action.ModeAdd, action.ModeReplace)
	flags.StringVar(&f.issuedAt, "issued-at", "", "the `time` at which the file was made; what was cancelled or moved since stays so")
	flags.StringVar(&f.options.Label, "label", "", "a name that makes the rows count as new, though they were imported before")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the file and print its rows, and change nothing; this works without a server too")
	flags.BoolVar(&f.backfill, "backfill", false, "also run rows from before the retention, which an earlier import may have run")
	addChoice(cmd, &f.progress, "progress", "when to show a progress bar", "auto", "always", "never")
	f.times.addTo(cmd)
	completeFlag(cmd, "kind", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeKind(cmd, nil, typed)
	})
	return cmd
}

func (f *importFlags) check() (choices importChoices, err error) {
	if f.options.Kind != "" {
		if err := rules.ValidateName("--kind", f.options.Kind); err != nil {
			return choices, usageError{err}
		}
	}
	if err := f.options.Columns.Check(); err != nil {
		return choices, usageError{err}
	}
	issuedAt, err := f.times.read("issued-at", f.issuedAt)
	if issuedAt.After(time.Now().Add(time.Minute)) {
		err = usagef("--issued-at is in the future; give the time at which the file was made")
	}
	return importChoices{mode: f.mode, issuedAt: issuedAt}, err
}

func (a *app) importFile(ctx context.Context, path string, f importFlags) error {
	choices, err := f.check()
	if err != nil {
		return err
	}
	f.options.Times, f.options.Now = f.times.Reader, time.Now()
	read, err := a.readSheet(ctx, path, f.options)
	if err != nil {
		return err
	}
	for _, note := range read.Notes {
		a.notef("%s: %s", path, note)
	}
	report := &importReport{
		DryRun: f.dryRun, Rows: []importedRow{}, Outcomes: tally{}, Problems: append([]sheet.Problem{}, read.Problems...),
		Undecided: []undecidedKey{}, Replaced: tally{}, total: len(read.Rows) + len(read.Problems),
	}
	if len(read.Problems) > 0 {
		return a.endImport(path, report, badRows(path, report))
	}
	past := 0
	for _, row := range read.Rows {
		report.Rows = append(report.Rows, importedRow{Line: row.Line, ScheduleRequest: row.ScheduleRequest})
		if fireTime(row.ScheduleRequest, cmp.Or(choices.issuedAt, f.options.Now)).Before(f.options.Now) {
			past++
		}
	}
	if past > 0 {
		a.notef("%s: %s in the past; a new one runs at once, unless it is older than the retention", path, count(past, "row"))
	}
	if len(report.Rows) == 0 {
		return a.endImport(path, report, nil)
	}
	im := &importer{client: a.client, report: report, keys: groupByKey(report.Rows), choices: choices, backfill: f.backfill}
	err = a.checkImport(ctx, path, im)
	if err != nil || f.dryRun {
		// The check has given some rows their outcomes, but nothing was sent.
		for i := range report.Rows {
			report.Rows[i].Outcome = ""
		}
		return a.endImport(path, report, err)
	}
	return a.endImport(path, report, a.sendImport(ctx, path, im, f.progress))
}

func badRows(path string, report *importReport) error {
	return fmt.Errorf("%s has %s, so nothing was scheduled", path, count(len(report.Problems), "bad row"))
}

// checkImport holds the file against the server, and returns an error if the import must not go ahead.
func (a *app) checkImport(ctx context.Context, path string, im *importer) error {
	report := im.report
	err := im.check(ctx)
	switch {
	case report.DryRun && (errors.Is(err, client.ErrUnreachable) || isForbidden(err)):
		a.notef("%s was not checked against the server: %v", path, err)
		return nil
	case isForbidden(err) && im.choices.mode == action.ModeAdd && !im.began.IsZero():
		a.notef("%s was not checked against the server, so no payload is updated: %v", path, err)
		return nil
	case isForbidden(err):
		return withHint(err, "An import reads its keys first. With --mode add, it also works without the role read.")
	case err != nil:
		return err
	}
	for _, key := range im.keys {
		if key.doubt != "" {
			report.Undecided = append(report.Undecided, undecidedKey{key.kind, key.key, key.rows[0].Line, key.doubt})
		}
		for _, row := range key.rows {
			if message := key.tenantProblem(row); message != "" {
				report.Problems = append(report.Problems, sheet.Problem{Line: row.Line, Message: message})
			}
		}
	}
	switch {
	case len(report.Problems) > 0:
		return badRows(path, report)
	case len(report.Undecided) > 0:
		return a.askToDecide(path, report.Undecided, im.choices)
	case report.DryRun:
		a.notePlan(path, im)
	}
	return nil
}

func (a *app) sendImport(ctx context.Context, path string, im *importer, progress string) error {
	report := im.report
	bar := a.progressBar(len(report.Rows), progress)
	im.advance = func(rows int) { _ = bar.Add(rows) }
	err := im.send(ctx)
	for _, row := range report.Rows {
		if row.refusal != "" {
			report.Problems = append(report.Problems, sheet.Problem{Line: row.Line, Message: row.refusal})
		} else if row.Outcome != "" {
			report.Outcomes[row.Outcome]++
		}
	}
	if err != nil {
		_ = bar.Exit()
	} else if len(report.Problems) > 0 {
		err = fmt.Errorf("the server refused %s", count(len(report.Problems), "row"))
	}
	if err != nil {
		return withHint(err, "Import the file again for the rest: no row is scheduled twice.")
	}
	return a.checkReplaced(path, im.keys)
}

func (a *app) readSheet(ctx context.Context, path string, options sheet.Options) (*sheet.Sheet, error) {
	file, err := a.open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	read, err := sheet.Read(file, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return read, nil
}

func (a *app) progressBar(rows int, when string) *progressbar.ProgressBar {
	file, isFile := a.stderr.(*os.File)
	if when == "never" || when == "auto" && (!isFile || !term.IsTerminal(int(file.Fd()))) {
		return progressbar.DefaultSilent(int64(rows))
	}
	return progressbar.NewOptions(rows, progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetDescription("scheduling"),
		progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(a.stderr) }))
}
