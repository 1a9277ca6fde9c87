package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/wire"
)

// savedBackup is what `unless backup --json` prints.
type savedBackup struct {
	File       string    `json:"file"`
	ID         string    `json:"id"`
	Namespace  string    `json:"namespace"`
	TakenAt    time.Time `json:"taken_at"`
	Final      bool      `json:"final"`
	Records    uint64    `json:"records"`
	Bytes      int64     `json:"bytes"`
	Unfinished int       `json:"unfinished"`
}

type backupCommand struct {
	*app
	final    bool
	wait     cmdline.Duration
	progress string
	// accepted says that the server may have begun the backup.
	accepted bool
}

func (a *app) backupCommand() *cobra.Command {
	b := &backupCommand{app: a, progress: "auto"}
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the running namespace to one file",
		Long: `Save the running namespace to one file, for "unless serve --restore FILE".

Actions run as usual meanwhile. The file gets its name only once it is whole.

With --final, the namespace is closed first: no more actions start, the running
ones finish, and then every command is refused, until "unless repair". Use it to move.`,
		Example: "  unless backup nightly.unless\n  unless backup --final move.unless",
		Args:    takes("FILE"),
		RunE:    a.remote(func(cmd *cobra.Command, args []string) error { return b.run(cmd.Context(), args[0]) }),
	}
	cmd.Flags().BoolVar(&b.final, "final", false, "close the namespace first, to move it")
	cmd.Flags().Var(&b.wait, "wait", "how long --final waits for running handlers (default 1m)")
	cmdline.AddChoice(cmd, &b.progress, "progress", "when to show a progress bar", "auto", "always", "never")
	return cmd
}

func (b *backupCommand) run(ctx context.Context, path string) error {
	switch {
	case path == "-":
		return exit.Usagef("FILE must be a file, since a backup is checked before it gets its name")
	case b.wait.Value != nil && !b.final:
		return exit.Usagef("--wait needs --final")
	case b.wait.Value != nil && b.wait.OrZero() <= 0:
		return exit.Usagef("--wait must be above zero")
	}
	saved := savedBackup{File: path}
	err := backupfile.Save(path, func(to io.Writer) error { return b.download(ctx, to, &saved) })
	if err != nil {
		return b.explain(err, path)
	}
	return b.Answer(saved, "", func() { b.describe(saved) })
}

// download checks the backup as it writes it.
func (b *backupCommand) download(ctx context.Context, to io.Writer, saved *savedBackup) error {
	body, err := b.client.Backup(ctx, wire.BackupRequest{Final: b.final, Wait: wire.Duration(b.wait.OrZero())})
	problem, refused := errors.AsType[*wire.Problem](err)
	b.accepted = err == nil || errors.Is(err, client.ErrNoAnswer) || refused && problem.Status >= http.StatusInternalServerError
	if err != nil {
		return err
	}
	defer body.Close()
	counted := &countedWriter{to: to}
	told := 0
	reader, err := backupfile.NewReader(io.TeeReader(body, counted), func(running int) {
		if running != told && running > 0 {
			b.Notef("waiting for %s", phrase.Count(running, "running handler"))
		}
		told = running
	})
	if err != nil {
		return err
	}
	manifest := reader.Manifest
	bar := b.progressBar(manifest.Records())
	err = reader.Check(func(records uint64) error {
		saved.Records += records
		_ = bar.Add64(int64(records))
		return nil
	})
	if err != nil {
		_ = bar.Exit()
		return err
	}
	_ = bar.Finish()
	saved.ID, saved.Namespace, saved.TakenAt = manifest.ID, manifest.Namespace, manifest.TakenAt
	saved.Final, saved.Unfinished, saved.Bytes = manifest.Final, manifest.Unfinished, counted.bytes
	return nil
}

func (b *backupCommand) progressBar(records uint64) *progressbar.ProgressBar {
	file, isFile := b.Stderr.(*os.File)
	onTerminal := isFile && term.IsTerminal(int(file.Fd()))
	if records == 0 || b.progress == "never" || b.progress == "auto" && !onTerminal {
		return progressbar.DefaultSilent(int64(max(records, 1)))
	}
	return progressbar.NewOptions64(int64(records), progressbar.OptionSetWriter(b.Stderr),
		progressbar.OptionSetDescription("backing up"),
		progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(b.Stderr) }))
}

func (b *backupCommand) explain(err error, path string) error {
	err = fmt.Errorf("no backup was saved: %w", err)
	if !b.final || !b.accepted {
		return err
	}
	return exit.WithHint(err, "The namespace has lost nothing, but may be closed. To try again, run: %s. To open it, run: %s",
		b.Suggest("backup --final", path), b.Suggest("repair"))
}

func (b *backupCommand) describe(saved savedBackup) {
	b.Printf("saved: %s, with %s as of %s (%s)", saved.File, phrase.Count(int(saved.Records), "record"),
		phrase.Instant(saved.TakenAt), phrase.Size(saved.Bytes))
	if !saved.Final {
		return
	}
	if saved.Unfinished > 0 {
		b.Notef("%s did not finish in time, and will run again after the restore.", phrase.Count(saved.Unfinished, "handler"))
	}
	restore := "--restore " + terminal.Word(saved.File)
	if saved.Namespace != "default" {
		restore += " --namespace " + saved.Namespace
	}
	b.Notef("The namespace is closed. Start its new place with the same --config, a new --data folder, and %s", restore)
	b.Notef("To stay here instead, run: %s", b.Suggest("repair"))
}

type countedWriter struct {
	to    io.Writer
	bytes int64
}

func (w *countedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.bytes += int64(n)
	return n, err
}
