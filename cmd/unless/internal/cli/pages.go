package cli

import (
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// pageFlags says which pages of a list to print.
type pageFlags struct {
	limit  int
	cursor string
	all    bool
}

func (f *pageFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.limit, "limit", wire.DefaultPageSize, "the size of a page")
	cmd.Flags().StringVar(&f.cursor, "cursor", "", "go on where an earlier page ended")
	cmd.Flags().BoolVar(&f.all, "all", false, "print every page")
}

func (f *pageFlags) addToQuery(cmd *cobra.Command, query url.Values) error {
	if f.limit < 1 || f.limit > wire.MaxPageSize {
		return exit.Usagef("--limit must be 1 to %d; for more, give --all", wire.MaxPageSize)
	}
	if f.all && !cmd.Flags().Changed("limit") {
		f.limit = wire.MaxPageSize
	}
	query.Set("limit", strconv.Itoa(f.limit))
	if f.cursor != "" {
		query.Set("cursor", f.cursor)
	}
	return nil
}

func (a *app) noteIndexBehind() {
	a.Notef("The server's index is still catching up with the log, so the list may be out of date.")
}

// pagedTable prints the pages of a list as they come.
type pagedTable struct {
	*app
	noun       string
	header     []string
	all, begun bool
}

func (t *pagedTable) print(rows [][]string, nextCursor string, catchingUp bool) {
	if catchingUp {
		t.noteIndexBehind()
	}
	if len(rows) > 0 {
		t.begun = true
		terminal.Table(t.Stdout, append([][]string{t.header}, rows...))
	}
	switch {
	case nextCursor != "" && !t.all:
		t.Notef("There are more. Add --all, or for the next page, run: %s", t.suggestAgain("--cursor", nextCursor))
	case nextCursor == "" && !t.begun:
		t.Notef("No %s matches.", t.noun)
	}
}
