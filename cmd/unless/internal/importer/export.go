package importer

import (
	"context"
	"io"
	"reflect"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/exportfile"
)

// importExport takes back what `unless export` wrote. Such a file leaves nothing for flags to say about its rows.
func (c *command) importExport(ctx context.Context, file, start io.Reader, f Flags) error {
	if !reflect.DeepEqual(f, Flags{dryRun: f.dryRun, backfill: f.backfill, progress: f.progress}) {
		return exit.Usagef("%s is an export, which takes only --dry-run, --backfill and --progress", c.path)
	}
	im := exportfile.Import{
		Console:  c.Console,
		Server:   c.client,
		Path:     c.path,
		DryRun:   f.dryRun,
		Backfill: f.backfill,
		Progress: func(rows int) func(int) {
			bar := c.progressBar(rows, f.progress)
			return func(sent int) { _ = bar.Add(sent) }
		},
	}
	return im.Run(ctx, file, start)
}
