package importer

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/input"
)

// Flags are those of `unless import`.
type Flags struct {
	options          sheet.Options
	times            cmdline.Times
	mode             action.Mode
	issuedAt         string
	dryRun, backfill bool
	progress         string
}

// AddTo adds the flags to a command.
func (f *Flags) AddTo(cmd *cobra.Command) {
	f.progress = "auto"
	flags := cmd.Flags()
	flags.StringVar(&f.options.Kind, "kind", "", "the kind of the rows that name none")
	flags.StringVar(&f.options.Columns.Key, "key-column", "", "the `column` with the keys, in place of key")
	flags.StringArrayVar(&f.options.Columns.At, "at-column", nil,
		"the `column` with the fire times, in place of at; give it twice for a date and a time of day")
	flags.StringVar(&f.options.Columns.Zone, "tz-column", "", "the `column` with each row's time zone")
	flags.StringVar(&f.options.Columns.Tenant, "tenant-column", "", "the `column` with each row's tenant")
	flags.StringVar(&f.options.Columns.Tags, "tags-column", "", "the `column` with each row's tags, such as a,b")
	flags.StringArrayVar(&f.options.Columns.Plain, "plain-column", nil,
		"a `column` that is only data for the payload, whatever its name suggests; may be repeated")
	flags.StringVar(&f.options.Sheet, "sheet", "", "the `name` of the sheet, in a workbook that has several")
	flags.StringVar(&f.options.Encoding, "encoding", "",
		"the encoding of a text file with no byte order mark (default UTF-8)")
	cmdline.AddChoice(cmd, &f.mode, "mode",
		"whether a key's waiting actions that are not in the file stay or are cancelled",
		action.ModeAdd, action.ModeReplace)
	flags.StringVar(&f.issuedAt, "issued-at", "",
		"the `time` at which the file was made; what was cancelled or moved since stays so")
	flags.StringVar(&f.options.Label, "label", "",
		"a name that makes the rows count as new, though they were imported before")
	flags.BoolVar(&f.dryRun, "dry-run", false,
		"check the file and print its rows, and change nothing; this works without a server too")
	flags.BoolVar(&f.backfill, "backfill", false,
		"also run rows from before the retention, which an earlier import may have run")
	cmdline.AddChoice(cmd, &f.progress, "progress", "when to show a progress bar", "auto", "always", "never")
	f.times.AddTo(cmd)
}

func (f *Flags) check() (choices importChoices, err error) {
	if f.options.Kind != "" {
		if err := input.ValidateName("--kind", f.options.Kind); err != nil {
			return choices, exit.AsUsage(err)
		}
	}
	if err := f.options.Columns.Check(); err != nil {
		return choices, exit.AsUsage(err)
	}
	issuedAt, err := f.times.Read("issued-at", f.issuedAt)
	if issuedAt.After(time.Now().Add(time.Minute)) {
		err = exit.Usagef("--issued-at is in the future; give the time at which the file was made")
	}
	return importChoices{mode: f.mode, issuedAt: issuedAt}, err
}
