package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/internal/rules"
)

type importFlags struct {
	options          sheet.Options
	times            timeFlags
	dryRun, backfill bool
	progress         string
}

// importReport is the JSON of an import.
type importReport struct {
	DryRun   bool            `json:"dry_run"`
	Rows     []importedRow   `json:"rows"`
	Outcomes tally           `json:"outcomes"`
	Problems []sheet.Problem `json:"problems"`
	// total counts the good rows and the bad.
	total int
}

type importedRow struct {
	Line int `json:"line"`
	wire.ScheduleRequest
	// Outcome is empty for a row that was not sent, or was refused.
	Outcome action.Outcome `json:"outcome,omitempty"`
}

func (a *app) importCommand() *cobra.Command {
	f := importFlags{progress: "auto"}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Schedule the rows of a CSV or JSON Lines file",
		Long: `Schedule the rows of a CSV or JSON Lines file. FILE may be - for standard input.

The columns are kind (or --kind), key, at or after, and payload. Without a payload
column, the remaining columns become the payload, as text. For a file whose columns
have other names, give --key-column and --at-column.

The whole file is checked before any row is scheduled. Several rows for one key all
stand, and importing a file again schedules nothing twice.`,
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
	flags.StringVar(&f.options.Columns.Tenant, "tenant-column", "", "the `column` with each row's tenant")
	flags.StringVar(&f.options.Columns.Tags, "tags-column", "", "the `column` with each row's tags, such as a,b")
	flags.StringVar(&f.options.Encoding, "encoding", "", "the encoding of a file that is neither UTF-8 nor UTF-16, such as windows-1252")
	flags.StringVar(&f.options.Label, "label", "", "a name that makes the rows count as new, though they were imported before")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the file and print its rows; this needs no server")
	flags.BoolVar(&f.backfill, "backfill", false, "also run rows from before the retention, which an earlier import may have run")
	addChoice(cmd, &f.progress, "progress", "when to show a progress bar", "auto", "always", "never")
	f.times.addTo(cmd)
	completeFlag(cmd, "kind", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeKind(cmd, nil, typed)
	})
	return cmd
}

func (a *app) importFile(ctx context.Context, path string, f importFlags) error {
	if f.options.Kind != "" {
		if err := rules.ValidateName("--kind", f.options.Kind); err != nil {
			return usageError{err}
		}
	}
	if err := f.options.Columns.Check(); err != nil {
		return usageError{err}
	}
	f.options.Times, f.options.Now = f.times.Reader, time.Now()
	read, err := a.readSheet(ctx, path, f.options)
	if err != nil {
		return err
	}
	for _, note := range read.Notes {
		a.notef("%s: %s", path, note)
	}
	for _, unused := range read.UnusedTimes {
		a.noteUnusedTime(path, f, unused, !f.dryRun && len(read.Problems) == 0)
	}
	report := importReport{DryRun: f.dryRun, Rows: []importedRow{}, Outcomes: tally{}, Problems: append([]sheet.Problem{}, read.Problems...)}
	report.total = len(read.Rows) + len(read.Problems)
	if len(read.Problems) > 0 {
		err = fmt.Errorf("%s has %s, so nothing was scheduled", path, count(len(read.Problems), "bad row"))
		return a.endImport(path, report, err)
	}
	past := 0
	for _, row := range read.Rows {
		report.Rows = append(report.Rows, importedRow{Line: row.Line, ScheduleRequest: row.ScheduleRequest})
		if fireTime(row.ScheduleRequest, f.options.Now).Before(f.options.Now) {
			past++
		}
	}
	if past > 0 {
		a.notef("%s: %s in the past; a new one runs at once, unless it is older than the retention", path, count(past, "row"))
	}
	if f.dryRun || len(report.Rows) == 0 {
		return a.endImport(path, report, nil)
	}

	bar := a.progressBar(len(report.Rows), f.progress)
	sending := importer{client: a.client, report: &report, now: f.options.Now, backfill: f.backfill, advance: func(n int) { _ = bar.Add(n) }}
	err = sending.send(ctx)
	slices.SortFunc(report.Problems, func(a, b sheet.Problem) int { return a.Line - b.Line })
	if err != nil {
		_ = bar.Exit()
	} else if len(report.Problems) > 0 {
		err = fmt.Errorf("the server refused %s", count(len(report.Problems), "row"))
	}
	if err != nil {
		err = withHint(err, "Import the file again for the rest: no row is scheduled twice.")
	}
	return a.endImport(path, report, err)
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
