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
	fmt.Println("Type a message and press Enter. While it waits, Enter alone undoes it, and a new text edits it. Ctrl-D quits.")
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
	for {
		line, typed := countDown(ctx, a, sent.Action.DueAt, lines)
		if !typed {
			break
		}
		if line == "" {
			if _, err := a.outbox.Undo(ctx, mailID, a.now()); err != nil {
				return err
			}
			break
		}
		outcome, err := a.outbox.Edit(ctx, mailID, line)
		if err != nil {
			return err
		}
		if outcome != action.Updated {
			show("Too late to edit", line)
			break
		}
		text = line
		show("Edited", text)
	}
	state, messageID, err := a.outbox.Await(ctx, sent.Action)
	if err != nil {
		return err
	}
	verdict := map[action.State]string{
		action.StateCompleted: "Sent", action.StateCancelled: "Undone", action.StateCompensated: "Recalled",
	}[state]
	show(verdict, text)
	if state == action.StateCompleted {
		fmt.Println("Its message id is", messageID)
	}
	return nil
}

// show writes over the countdown, and over a text that was typed but not entered.
func show(verdict, text string) { fmt.Printf("\r\x1b[K%s: %q\n", verdict, text) }

// countDown returns the next line, if one is entered before the time is up.
func countDown(ctx context.Context, a *app, until time.Time, lines <-chan string) (line string, typed bool) {
	fmt.Print("Sending in  ... press Enter to undo, or type a new text: ")
	for left := until.Sub(a.now()); left > 0; left = until.Sub(a.now()) {
		// The cursor is saved and restored, so that it stays behind what is being typed.
		fmt.Printf("\x1b7\rSending in %.0f\x1b8", math.Ceil(left.Seconds()))
		select {
		case line, open := <-lines:
			if open {
				return line, true
			}
			lines = nil
		case <-time.After(left % time.Second):
		case <-ctx.Done():
			return "", false
		}
	}
	return "", false
}
