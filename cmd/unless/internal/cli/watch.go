package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const reconnectWait = 500 * time.Millisecond

// watch follows the events across connections.
type watch struct {
	*app
	cursor      string
	limit, seen int
	// connected says that a stream was open at some time, and lost that the last one broke.
	connected, lost bool
}

func (a *app) watchCommand() *cobra.Command {
	w := watch{app: a}
	var by filter
	var fromStart bool
	cmd := &cobra.Command{
		Use:   "watch [KIND [KEY]]",
		Short: "Print events as they happen",
		Long:  "Print events as they happen. If the connection breaks, it reconnects and misses none.",
		Example: `  unless watch expire
  unless watch expire res-42 --from-start --json`,
		Args:              by.kindAmong(2),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if w.limit < 0 {
				return exit.Usagef("--limit must not be negative")
			}
			if fromStart {
				w.cursor = "start"
			}
			query := by.query()
			if len(args) == 2 {
				query.Set("key", args[1])
			}
			return w.run(cmd.Context(), query)
		}),
	}
	cmd.Flags().StringVar(&by.kind, "kind", "", "only events of this kind")
	cmd.Flags().BoolVar(&fromStart, "from-start", false, "begin at the oldest event on record")
	cmd.Flags().IntVar(&w.limit, "limit", 0, "stop after this many events")
	cmdline.Complete(cmd, "kind", a.completeKind)
	return cmd
}

func (w *watch) run(ctx context.Context, query url.Values) error {
	for {
		err := w.follow(ctx, query)
		switch {
		case ctx.Err() != nil:
			return nil
		case !mayPass(err) || !w.connected:
			return err
		case !w.lost:
			w.Notef("The connection broke. Reconnecting.")
			w.lost = true
		}
		select {
		case <-time.After(reconnectWait):
		case <-ctx.Done():
		}
	}
}

// mayPass reports whether an error is one that a restart of the server gives.
func mayPass(err error) bool {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Code == wire.CodeUnavailable
	}
	return errors.Is(err, client.ErrNoAnswer) || errors.Is(err, client.ErrUnreachable)
}

func (w *watch) follow(ctx context.Context, query url.Values) error {
	stream, err := w.client.Events(ctx, query, w.cursor)
	if err != nil {
		return err
	}
	defer stream.Close()
	w.Notef("Watching. Press Ctrl-C to stop.")
	w.connected, w.lost = true, false
	for ; w.limit == 0 || w.seen < w.limit; w.seen++ {
		event, err := stream.Next()
		w.cursor = stream.Cursor
		if err != nil {
			return err
		}
		if !w.AsJSON {
			line := fmt.Sprintf("%s  %-21s  %s %s  %s",
				phrase.PreciseInstant(event.At), event.Type, event.Kind, terminal.Word(event.Key),
				explain(event.Event, time.Time{}))
			w.Printf("%s", strings.TrimRight(line, " "))
		} else if err := w.PrintJSON(event); err != nil {
			return err
		}
	}
	return nil
}
