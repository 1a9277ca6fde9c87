package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) previewCommand() *cobra.Command {
	var (
		rule  ruleFlags
		times cmdline.Times
		at    string
		count int
	)
	cmd := &cobra.Command{
		Use:   "preview (--cron RULE | --every INTERVAL)",
		Short: "Print the times of a rule; this needs no server",
		Example: `  unless preview --cron '30 9 * * MON-FRI' --tz Europe/Berlin
  unless preview --every 1mo --at 2027-01-31 --tz UTC --count 3`,
		Args: takes(),
		RunE: a.local(func(*cobra.Command, []string) error {
			request, err := rule.read(times, at)
			if err != nil {
				return err
			}
			request.Count = &count
			result, err := request.Answer(time.Now())
			if err != nil {
				return exit.AsUsage(err)
			}
			return a.Answer(result, "", func() { a.printPreview(result, cmp.Or(times.Zone, request.At.Location())) })
		}),
	}
	cmd.Flags().StringVar(&at, "at", "",
		"the first `time` that may have an occurrence, from which --every counts (default now)")
	cmd.Flags().IntVar(&count, "count", wire.DefaultPreviewCount, "how many times to print, up to 1000")
	times.AddTo(cmd)
	rule.addTo(cmd)
	return cmd
}

func (a *app) printPreview(result wire.PreviewResult, zone *time.Location) {
	var rows [][]string
	for _, due := range result.Times {
		rows = append(rows, []string{due.In(zone).Format(time.RFC3339), due.In(zone).Format("Mon"), phrase.Relative(due)})
	}
	terminal.Table(a.Stdout, rows)
	if len(rows) == 0 {
		a.Notef("The rule has no occurrence in that span.")
	}
}
