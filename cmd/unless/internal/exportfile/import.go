package exportfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

const (
	// batchBytes stays well within the server's limits of size and time, also on a slow line.
	batchBytes = wire.MaxBatchBytes / 4
	// maxNamedRows bounds the rows that are named for each outcome.
	maxNamedRows = 20
	// refused counts the rows that got an error in the place of an outcome.
	refused action.Outcome = "refused"
)

// explanations has the outcomes after which a row will not run, though the file says that it should.
var explanations = map[action.Outcome]string{
	action.Cancelled:  "a cancel or a later schedule on this server covers it",
	action.Superseded: "the key has another series, which stays; to take the file's, erase the key and import again",
	action.Stale: "it may have run, or been cancelled or erased here, and be forgotten; " +
		"if the export is older than the retention, --backfill runs what is overdue",
}

// Import is one run of `unless import` on an export.
type Import struct {
	Console *console.Console
	Server  *client.Client
	// Path is the file's, as the user gave it.
	Path             string
	DryRun, Backfill bool
	// Progress is told how many rows there are, and returns what to call as they are sent.
	Progress func(rows int) (advance func(rows int))
}

// importReport is the JSON of an import.
type importReport struct {
	DryRun bool `json:"dry_run"`
	*summary
	Outcomes exit.Tally `json:"outcomes"`
}

// Run checks the whole file before it sends anything. Start reads the file from its beginning.
func (im Import) Run(ctx context.Context, file io.Reader, start io.Reader) error {
	again, canSeek := file.(io.ReadSeeker)
	if canSeek {
		_, err := again.Seek(0, io.SeekCurrent)
		canSeek = err == nil
	}
	if !canSeek {
		spool, err := os.CreateTemp("", "unless-import-")
		if err != nil {
			return err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		start, again = io.TeeReader(start, spool), spool
	}
	sum, err := read(start, checkRow)
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was imported", im.Path, err)
	}
	sum.note(im.Console)
	if sum.rows() != sum.written {
		im.Console.Notef("%s has been edited: it has %d rows, and the export wrote %d", im.Path, sum.rows(), sum.written)
	}
	report := importReport{DryRun: im.DryRun, summary: sum, Outcomes: exit.Tally{}}
	if !im.DryRun {
		if _, err = again.Seek(0, io.SeekStart); err == nil {
			err = im.send(ctx, again, report)
		}
	}
	return errors.Join(im.print(report), verdict(report.Outcomes, err))
}

func checkRow(l line) error {
	if !l.isRow() {
		return nil
	}
	var row wire.Pending
	decoder := json.NewDecoder(bytes.NewReader(l.text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&row)
	if err == nil {
		// The server's clock decides whether a stamp is in the future, so this one must not be behind it.
		now := time.Now()
		if row.IssuedAt.After(now) {
			now = row.IssuedAt
		}
		_, err = new(row.Command(now, false)).Check(now)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", l.number, err)
	}
	return nil
}

func (im Import) send(ctx context.Context, file io.Reader, report importReport) error {
	if err := im.pauseKinds(ctx, report.header.PausedKinds); err != nil {
		return err
	}
	b := &batch{Import: im, outcomes: report.Outcomes, advance: im.Progress(report.rows())}
	b.request = wire.ImportRequest{ExportedAt: report.header.ExportedAt, Backfill: im.Backfill}
	_, err := read(file, func(l line) error { return b.add(ctx, l) })
	if err == nil {
		err = b.flush(ctx)
	}
	if err != nil {
		return exit.WithHint(err, "Import the file again for the rest: no row is scheduled twice.")
	}
	return nil
}

// pauseKinds comes first, or the backlog that a pause has held back would start as it arrives.
func (im Import) pauseKinds(ctx context.Context, kinds []string) error {
	for _, kind := range kinds {
		_, err := client.Post[json.RawMessage](ctx, im.Server, "v1/pause", wire.KindRequest{Kind: kind})
		if err != nil {
			return exit.WithHint(fmt.Errorf("pause %s, which was paused at the export: %w", kind, err),
				"To import without that, take paused_kinds out of the file's first line.")
		}
		im.Console.Notef("%s was paused at the export, so it is paused here; to go on, run: %s",
			kind, im.Console.Suggest("resume", kind))
	}
	return nil
}

func (im Import) print(report importReport) error {
	con := im.Console
	return con.Answer(report, "", func() {
		switch {
		case im.DryRun:
			con.Printf("%s checked. Nothing was scheduled; leave out --dry-run to go ahead.", report.summary)
		case report.rows() == 0:
			con.Printf("The file has no rows, so nothing was scheduled.")
		case len(report.Outcomes) > 0:
			con.Printf("%s: %s", phrase.Count(report.rows(), "row"), report.Outcomes)
		}
	})
}

func verdict(outcomes exit.Tally, failure error) error {
	switch {
	case failure != nil:
		return failure
	case outcomes[refused] > 0:
		return fmt.Errorf("the server refused %s", phrase.Count(outcomes[refused], "row"))
	case outcomes[action.Superseded] > 0:
		return exit.ErrDeclined
	}
	return outcomes.Verdict()
}

// batch has the rows that are yet to be sent.
type batch struct {
	Import
	request  wire.ImportRequest
	lines    []line
	bytes    int
	outcomes exit.Tally
	advance  func(rows int)
}

func (b *batch) add(ctx context.Context, l line) error {
	if !l.isRow() {
		return nil
	}
	b.request.Items = append(b.request.Items, bytes.Clone(l.text))
	b.bytes += len(l.text)
	l.text = nil
	b.lines = append(b.lines, l)
	if len(b.lines) < wire.MaxBatchItems && b.bytes < batchBytes {
		return nil
	}
	return b.flush(ctx)
}

func (b *batch) flush(ctx context.Context) error {
	if len(b.lines) == 0 {
		return nil
	}
	answer, err := client.Post[wire.ImportResult](ctx, b.Server, "v1/import", b.request)
	if err != nil {
		return err
	}
	if len(answer.Results) != len(b.lines) {
		return fmt.Errorf("%w: it has %d results for %d rows", client.ErrNotUnless, len(answer.Results), len(b.lines))
	}
	for i, result := range answer.Results {
		switch problem := result.Error; {
		case problem == nil:
			b.count(b.lines[i], result.Outcome, explanations[result.Outcome])
		case problem.Code == wire.CodeInvalid, problem.Code == wire.CodeTooLarge, problem.Code == wire.CodeForbidden:
			b.count(b.lines[i], refused, problem.Detail)
		default:
			// The broker is away or full, so the next rows would fare no better.
			err = problem
		}
	}
	b.advance(len(b.lines))
	b.request.Items, b.lines, b.bytes = nil, nil, 0
	return err
}

func (b *batch) count(l line, outcome action.Outcome, explanation string) {
	b.outcomes[outcome]++
	switch n := b.outcomes[outcome]; {
	case explanation == "":
	case n <= maxNamedRows:
		b.Console.Notef("%s: line %d: %s %q is %s: %s", b.Path, l.number, l.Kind, l.Key, outcome, explanation)
	case n == maxNamedRows+1:
		b.Console.Notef("%s: more rows are %s, and are only counted", b.Path, outcome)
	}
}
