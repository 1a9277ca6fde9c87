// Package console is what every command has of its user: the standard streams, the choice between text and JSON,
// and the server to name in the commands that it suggests.
package console

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
)

// Console belongs to one run of the program.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// AsJSON and Server are the flags --json and --server.
	AsJSON bool
	Server string
}

// Printf writes a line of the result. All of it is escaped, so no caller can forget to.
func (c *Console) Printf(format string, args ...any) {
	fmt.Fprintln(c.Stdout, terminal.Text(fmt.Sprintf(format, args...)))
}

// Notef writes a line that is no part of the result.
func (c *Console) Notef(format string, args ...any) {
	fmt.Fprintln(c.Stderr, terminal.Text(fmt.Sprintf(format, args...)))
}

// PrintJSON writes a value as one line of the result.
func (c *Console) PrintJSON(value any) error {
	text, err := ToJSON(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.Stdout, text)
	return err
}

// ToJSON gives one line, whatever white space the payloads have.
func ToJSON(value any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return terminal.JSON([]byte(strings.TrimSuffix(out.String(), "\n"))), err
}

// Answer prints a command's result as JSON, or else with human, and turns its outcome into the exit code.
func (c *Console) Answer(result any, outcome action.Outcome, human func()) error {
	if c.AsJSON {
		if err := c.PrintJSON(result); err != nil {
			return err
		}
	} else {
		human()
	}
	if exit.Declines(outcome) {
		return exit.ErrDeclined
	}
	return nil
}

// Open takes "-" for standard input, which goes through a pipe so that Ctrl-C ends a read that waits.
func (c *Console) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	if path != "-" {
		return os.Open(path)
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, c.Stdin)
		writer.CloseWithError(err)
	}()
	return reader, nil
}
