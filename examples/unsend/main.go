// Unsend is "undo send" for mail: each mail waits for a moment, and goes out unless it is undone.
//
//	go run ./examples/unsend      tells the story, and checks it
//	go run ./examples/unsend -i   lets you send, edit and undo
//
// The code to copy is in outbox.go.
package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

func main() {
	interactive := flag.Bool("i", false, "type a message, and edit or undo it before the countdown ends")
	demo.Main(func(ctx context.Context, broker *demo.Broker) error {
		a, play := &app{broker: broker, window: 2 * time.Second}, tellStory
		if *interactive {
			a.window, play = 5*time.Second, interact
		}
		if err := a.start(ctx); err != nil {
			return err
		}
		err := play(ctx, a)
		return errors.Join(err, a.stop())
	})
}

// app is the running mail service.
type app struct {
	broker *demo.Broker
	window time.Duration
	inbox  Inbox

	outbox *Outbox
	now    func() time.Time
	stop   func() error
}

func (a *app) start(ctx context.Context) error {
	s, err := scheduler.New(ctx, a.broker.JetStream(), scheduler.Config{Namespace: a.broker.Namespace})
	if err != nil {
		return err
	}
	if a.outbox, err = NewOutbox(s, a.window, &a.inbox); err != nil {
		return err
	}
	a.now, a.stop = s.Now, demo.Start(ctx, s.Run)
	return nil
}

func (a *app) restart(ctx context.Context) error {
	if err := errors.Join(a.stop(), a.broker.Restart(ctx)); err != nil {
		return err
	}
	return a.start(ctx)
}
