// Disappearing-messages deletes chat messages on time. Three instances of the
// service share the work, and one of them stops half way.
//
//	go run ./examples/disappearing-messages
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

const (
	messages = 24
	spacing  = 150 * time.Millisecond
	lifetime = 2 * time.Second
)

func main() { demo.Main(run) }

// startInstance is what each replica of the service does. Here they share a process.
func startInstance(ctx context.Context, broker *demo.Broker, name string, chat *Chat) (stop func() error, err error) {
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: broker.Namespace})
	if err != nil {
		return nil, err
	}
	vanish, err := scheduler.Define[struct{}](s, "vanish")
	if err != nil {
		return nil, err
	}
	// The key is the message's id. Its text stays out of the payload, which the log would keep.
	err = vanish.Handle(func(_ context.Context, job *scheduler.Job[struct{}]) error {
		chat.Delete(job.Key, name, s.Now().Sub(job.DueAt))
		return nil
	}, scheduler.Concurrency(4))
	if err != nil {
		return nil, err
	}
	return demo.Start(ctx, s.Run), nil
}

func run(ctx context.Context, broker *demo.Broker) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	chat, stops := NewChat(), map[string]func() error{}
	for _, name := range []string{"A", "B", "C"} {
		if stops[name], err = startInstance(ctx, broker, name, chat); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stops[name]()) }()
	}

	// The service that takes the posts only schedules: it has no handler, and never calls Run.
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: broker.Namespace})
	if err != nil {
		return err
	}
	vanish, err := scheduler.Define[struct{}](s, "vanish")
	if err != nil {
		return err
	}
	fmt.Printf("%d messages disappear, one every %s. Instances A, B and C delete them.\n\n", messages, spacing)
	first := s.Now().Add(lifetime)
	for n := range messages {
		id := fmt.Sprint("message-", n+1)
		chat.Post(id, "This message will self-destruct.")
		if _, err := vanish.Schedule(ctx, id, struct{}{}, scheduler.At(first.Add(time.Duration(n)*spacing))); err != nil {
			return err
		}
	}

	var latest time.Duration
	for n := 1; n <= messages; n++ {
		select {
		case d := <-chat.Deletions:
			if d.Late < 0 {
				return fmt.Errorf("%s was deleted %s early", d.ID, -d.Late)
			}
			latest = max(latest, d.Late)
			fmt.Printf("  %-10s  deleted by %s, %3d ms after its time\n", d.ID, d.By, d.Late.Milliseconds())
		case <-ctx.Done():
			return fmt.Errorf("%d messages are left: %w", chat.Len(), ctx.Err())
		}
		if n == messages/2 {
			fmt.Print("\nInstance A stops. B and C take over its timers and its work.\n\n")
			if err := stops["A"](); err != nil {
				return err
			}
		}
	}
	fmt.Printf("\nAll %d messages are gone. None went early, and the latest was %d ms late.\n", messages, latest.Milliseconds())
	return nil
}
