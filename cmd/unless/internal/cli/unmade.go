package cli

import (
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

// unmadeRows has a row of the list for each series whose occurrence in the range is not yet an action.
func unmadeRows(page wire.Page) (rows [][]string) {
	for _, series := range page.Series {
		rows = append(rows, []string{
			series.Kind, series.Key, "to come (series)", phrase.Instant(series.DueAt), phrase.Relative(series.DueAt),
			"", "", "",
		})
	}
	return rows
}

func (a *app) noteUnmade(page wire.Page) {
	if len(page.Series) > 0 {
		a.Notef(`A row "to come" is a series' first time in the range that is not yet an action. Others may follow it.`)
	}
	if page.MoreSeries {
		a.Notef("More series may be due in the range. Narrow the list by kind, --tag, --tenant or --key-prefix.")
	}
}
