package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const maxReplyBytes = 256

var errNotConfirmed = errors.New("nothing was changed")

func (a *app) addYesFlag(cmd *cobra.Command, about string) {
	cmd.Flags().BoolVar(&a.yes, "yes", false, "on a terminal, do not ask before "+about)
}

// asks reports whether a person is there to answer. A script that reads the output or gives the input is never asked.
func (a *app) asks() bool {
	return !a.yes && !a.AsJSON && a.onTerminal
}

func areTerminals(files ...*os.File) bool {
	for _, file := range files {
		if !term.IsTerminal(int(file.Fd())) {
			return false
		}
	}
	return true
}

// confirm follows a warning. It returns nil if the command may go ahead.
func (a *app) confirm(ctx context.Context) error {
	if !a.asks() {
		return nil
	}
	return a.askFor(ctx, "Go ahead? [y/N] ", "y", "yes")
}

// askFor returns nil if the person types one of the replies.
func (a *app) askFor(ctx context.Context, prompt string, replies ...string) error {
	input, err := a.Open(ctx, "-")
	if err != nil {
		return err
	}
	defer input.Close()
	fmt.Fprint(a.Stderr, prompt)
	reply, err := bufio.NewReader(io.LimitReader(input, maxReplyBytes)).ReadString('\n')
	if err != nil {
		a.Notef("")
		return errNotConfirmed
	}
	reply = strings.ToLower(strings.TrimSpace(reply))
	if slices.Contains(replies, reply) {
		return nil
	}
	return errNotConfirmed
}
