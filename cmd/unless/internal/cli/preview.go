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
		Use:   "preview (--cron RULE | --rrule TEXT | --every INTERVAL)",
		Short: "Print the times of a rule; this needs no server",
		Example: `  unless preview --cron '30 9 * * MON-FRI' --tz Europe/Berlin
  unless preview --rrule @payroll.ics
  unless preview --every 1mo --at 2027-01-31 --tz UTC --count 3`,
		Args: takes(),
		RunE: a.local(func(cmd *cobra.Command, _ []string) error {
			if err := a.readRRule(cmd.Context(), &rule); err != nil {
				return err
			}
			request, err := rule.read(times, at)
			if err != nil {
				return err
			}
			request.Count = &count
			result, err := request.Answer(time.Now())
			if err != nil {
				return exit.AsUsage(err)
			}
			return a.Answer(result, "", func() { a.printPreview(result, cmp.Or(times.Zone, zoneOfRule(request))) })
		}),
	}
	cmd.Flags().StringVar(&at, "at", "",
		"the first `time` that may have an occurrence, from which --every counts (default now)")
	cmd.Flags().IntVar(&count, "count", wire.DefaultPreviewCount, "how many times to print, up to 1000")
	times.AddTo(cmd)
	rule.addTo(cmd)
	return cmd
}

// zoneOfRule gives the zone that an rrule names, or else that of --at.
func zoneOfRule(request wire.PreviewRequest) *time.Location {
	if named, err := time.LoadLocation(request.TimeZone); err == nil && request.TimeZone != "" {
		return named
	}
	return request.At.Location()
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
