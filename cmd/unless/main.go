// Command unless runs the Unless server, and gives it commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/unless/unless/cmd/unless/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:]))
}
