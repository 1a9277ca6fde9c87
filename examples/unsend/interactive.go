package main

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/unless/unless/action"
)

func interact(ctx context.Context, a *app) error {
	input, lines := bufio.NewScanner(os.Stdin), make(chan string)
	go func() {
		defer close(lines)
		for input.Scan() {
			lines <- input.Text()
		}
	}()
	fmt.Println("Type a message and press Enter. Ctrl-D quits.")
	for n := 1; ; n++ {
		fmt.Print("\n> ")
		select {
		case text, open := <-lines:
			if !open {
				fmt.Printf("\nThe inbox has %q\n", a.inbox.Texts())
				return input.Err()
			}
			if text == "" {
				continue
			}
			if err := sendOne(ctx, a, fmt.Sprint("mail-", n), text, lines); err != nil && ctx.Err() == nil {
				return err
			}
		case <-ctx.Done():
			fmt.Println()
			return nil
		}
	}
}

func sendOne(ctx context.Context, a *app, mailID, text string, lines <-chan string) error {
	sent, err := a.outbox.Send(ctx, mailID, Mail{Text: text}, a.now())
	if err != nil {
		return err
	}
	if countDown(ctx, a, sent.Action.DueAt, lines) {
		if _, err := a.outbox.Undo(ctx, mailID, a.now()); err != nil {
			return err
		}
	}
	state, err := a.outbox.Await(ctx, sent.Action)
	if err != nil {
		return err
	}
	verdict := map[action.State]string{
		action.StateCompleted: "Sent", action.StateCancelled: "Undone", action.StateCompensated: "Recalled",
	}[state]
	fmt.Printf("\r%-40s\n", fmt.Sprintf("%s: %q", verdict, text))
	return nil
}

// countDown reports whether Enter was pressed before the time was up.
func countDown(ctx context.Context, a *app, until time.Time, lines <-chan string) bool {
	for left := until.Sub(a.now()); left > 0; left = until.Sub(a.now()) {
		fmt.Printf("\rSending in %.0f... press Enter to undo ", math.Ceil(left.Seconds()))
		select {
		case _, open := <-lines:
			if open {
				return true
			}
			lines = nil
		case <-time.After(left % time.Second):
		case <-ctx.Done():
			return false
		}
	}
	return false
}
