// Package importer runs `unless import`: it holds the rows of a file against the server, plans what to do about
// each key, sends the commands and reports their outcomes.
package importer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/exportfile"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/backupfile"
)

// command is the side of an import that faces the user.
type command struct {
	*console.Console
	client *client.Client
	// path is the file's, as the user gave it.
	path string
}

// Run imports a file, or standard input if the path is "-".
func Run(ctx context.Context, con *console.Console, server *client.Client, path string, f Flags) error {
	c := &command{Console: con, client: server, path: path}
	return c.importFile(ctx, f)
}

func (c *command) importFile(ctx context.Context, f Flags) error {
	choices, err := f.check()
	if err != nil {
		return err
	}
	file, err := c.Open(ctx, c.path)
	if err != nil {
		return err
	}
	defer file.Close()
	start := bufio.NewReader(file)
	if exportfile.Begins(start) {
		return c.importExport(ctx, file, start, f)
	}
	if backupfile.Begins(start) {
		return fmt.Errorf("%s is a backup; to use it, start a new server with: unless serve --restore FILE", c.path)
	}
	f.options.Times, f.options.Now = f.times.Reader, time.Now()
	read, err := sheet.Read(start, f.options)
	if err != nil {
		return fmt.Errorf("%s: %w", c.path, err)
	}
	for _, note := range read.Notes {
		c.Notef("%s: %s", c.path, note)
	}
	report := &importReport{
		DryRun: f.dryRun, Rows: []importedRow{}, Outcomes: exit.Tally{},
		Problems:  append([]sheet.Problem{}, read.Problems...),
		Undecided: []undecidedKey{}, Replaced: exit.Tally{}, total: len(read.Rows) + len(read.Problems),
	}
	if len(read.Problems) > 0 {
		return c.endImport(report, badRows(c.path, report))
	}
	past := 0
	for _, row := range read.Rows {
		report.Rows = append(report.Rows, importedRow{Line: row.Line, ScheduleRequest: row.ScheduleRequest})
		if fireTime(row.ScheduleRequest, cmp.Or(choices.issuedAt, f.options.Now)).Before(f.options.Now) {
			past++
		}
	}
	if past > 0 {
		c.Notef("%s: %s in the past; a new one runs at once, unless it is older than the retention",
			c.path, phrase.Count(past, "row"))
	}
	if len(report.Rows) == 0 {
		return c.endImport(report, nil)
	}
	im := &importer{
		client: c.client, report: report, keys: groupByKey(report.Rows), choices: choices, backfill: f.backfill,
	}
	err = c.checkImport(ctx, im)
	if err != nil || f.dryRun {
		// The check has given some rows their outcomes, but nothing was sent.
		for i := range report.Rows {
			report.Rows[i].Outcome = ""
		}
		return c.endImport(report, err)
	}
	return c.endImport(report, c.sendImport(ctx, im, f.progress))
}

func badRows(path string, report *importReport) error {
	return fmt.Errorf("%s has %s, so nothing was scheduled", path, phrase.Count(len(report.Problems), "bad row"))
}

// checkImport holds the file against the server, and returns an error if the import must not go ahead.
func (c *command) checkImport(ctx context.Context, im *importer) error {
	report := im.report
	err := im.check(ctx)
	switch {
	case report.DryRun && (errors.Is(err, client.ErrUnreachable) || client.IsForbidden(err)):
		c.Notef("%s was not checked against the server: %v", c.path, err)
		return nil
	case client.IsForbidden(err) && im.choices.mode == action.ModeAdd && !im.began.IsZero():
		c.Notef("%s was not checked against the server, so no payload is updated: %v", c.path, err)
		return nil
	case client.IsForbidden(err):
		return exit.WithHint(err, "An import reads its keys first. With --mode add, it also works without the role read.")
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
		return badRows(c.path, report)
	case len(report.Undecided) > 0:
		return c.askToDecide(report.Undecided, im.choices)
	case report.DryRun:
		c.notePlan(im)
	}
	return nil
}

func (c *command) sendImport(ctx context.Context, im *importer, progress string) error {
	report := im.report
	bar := c.progressBar(len(report.Rows), progress)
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
		err = fmt.Errorf("the server refused %s", phrase.Count(len(report.Problems), "row"))
	}
	if err != nil {
		return exit.WithHint(err, "Import the file again for the rest: no row is scheduled twice.")
	}
	return c.checkReplaced(im.keys)
}

func (c *command) progressBar(rows int, when string) *progressbar.ProgressBar {
	file, isFile := c.Stderr.(*os.File)
	if when == "never" || when == "auto" && (!isFile || !term.IsTerminal(int(file.Fd()))) {
		return progressbar.DefaultSilent(int64(rows))
	}
	return progressbar.NewOptions(rows, progressbar.OptionSetWriter(c.Stderr),
		progressbar.OptionSetDescription("scheduling"),
		progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(c.Stderr) }))
}
