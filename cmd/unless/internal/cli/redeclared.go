package cli

import (
	"context"
	"slices"
	"strconv"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// maxReturning is how many series a cancel of many names as coming back.
const maxReturning = 5

// comesBack reports whether a series' program, which declares it at each start, will undo a cancel that has no seal.
func comesBack(series wire.Series) bool {
	return series.Redeclared && !series.Sealed && !isPast(series.Until) && !isPast(series.LastDueAt)
}

func (a *app) noteComesBack(series wire.Series) {
	suggest := func(command string) string {
		return a.Suggest(withTenant(command, series.Tenant), series.Kind, series.Key)
	}
	a.Notef("The series of %s %s has been declared more than once, so its program will bring it back after a cancel.",
		series.Kind, terminal.Word(series.Key))
	a.Notef("To keep it ended until its key is erased, run: %s", suggest("cancel --seal"))
	a.Notef("A pause also outlasts a declaration. While the series is active, run: %s", suggest("pause"))
}

// noteIfComesBack follows a cancel that has ended a key's series.
func (a *app) noteIfComesBack(ctx context.Context, kind, key string) {
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	timeline, err := a.getTimeline(ctx, kind, key)
	if err != nil {
		a.noteUnknownReturn(err)
		return
	}
	if timeline.Series != nil && comesBack(*timeline.Series) {
		a.noteComesBack(*timeline.Series)
	}
}

// noteThoseComingBack follows a cancel of many. It takes series in any state, so that it also serves a dry run
// and an operation that is not done.
func (c bulkCancel) noteThoseComingBack(ctx context.Context) {
	endsNoSeries := c.errorID != "" || c.dueFrom != "" || c.dueTo != ""
	if endsNoSeries || len(c.states) > 0 && !slices.Contains(c.states, action.StateWaiting) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	query := c.seriesQuery()
	query.Set("limit", strconv.Itoa(wire.MaxPageSize))
	found := 0
	err := c.eachSeriesPage(ctx, query, func(page wire.SeriesPage) (more bool, err error) {
		for _, listed := range page.Series {
			if !comesBack(listed) {
				continue
			}
			found++
			if found <= maxReturning {
				c.noteComesBack(listed)
			}
		}
		return true, nil
	})
	if found > maxReturning {
		c.Notef("The same holds for %d more series that match.", found-maxReturning)
	}
	if err != nil {
		c.noteUnknownReturn(err)
	}
}

func (a *app) noteUnknownReturn(err error) {
	a.Notef("If a program declares a series at each start, it will bring it back unless it is sealed. "+
		"That could not be checked: %v", err)
}
