// Package demo is the little that the examples share: the -nats flag, and a
// broker that leaves nothing behind.
//
// In a program of your own, call embedded.Start on a folder that you keep, or
// jetstream.New on your NATS connection, and give the result to scheduler.New.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
)

// Main parses the flags, opens a broker and tells the story, which Ctrl-C ends.
// It exits non-zero if the story returns an error.
func Main(story func(context.Context, *Broker) error) {
	url := flag.String("nats", "", "use the NATS server at this `URL` in place of an embedded broker")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*url, story); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(url string, story func(context.Context, *Broker) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &Broker{url: url, Namespace: "example-" + strings.ToLower(rand.Text()[:8])}
	if b.Dir, err = os.MkdirTemp("", "unless-example-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)
	if err := b.open(ctx); err != nil {
		return err
	}
	return errors.Join(story(ctx, b), b.removeNamespace(), b.close())
}

// Broker is an embedded broker on a temporary folder, or the server that -nats names.
type Broker struct {
	// Namespace is new for each run, so that runs on one server do not meet.
	// Its streams are deleted at the end.
	Namespace string
	// Dir is a temporary folder, which the example may use too.
	Dir string

	url   string
	js    jetstream.JetStream
	close func() error
}

// JetStream returns the handle to give to scheduler.New.
func (b *Broker) JetStream() jetstream.JetStream { return b.js }

// Restart stops the embedded broker and starts it again on its folder. With
// -nats it connects anew. Older handles are of no use afterwards.
func (b *Broker) Restart(ctx context.Context) error {
	err := b.close()
	b.js, b.close = nil, func() error { return nil }
	if err != nil {
		return err
	}
	return b.open(ctx)
}

func (b *Broker) open(ctx context.Context) error {
	if b.url == "" {
		broker, err := embedded.Start(ctx, embedded.Config{Dir: b.Dir + "/broker"})
		if err != nil {
			return err
		}
		b.js, b.close = broker.JetStream(), broker.Close
		return nil
	}
	conn, err := nats.Connect(b.url, nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("connect to the -nats server: %w", err)
	}
	b.close = func() error { conn.Close(); return nil }
	b.js, err = jetstream.New(conn)
	return err
}

func (b *Broker) removeNamespace() error {
	if b.url == "" || b.js == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var ours []string
	streams := b.js.StreamNames(ctx)
	for name := range streams.Name() {
		if strings.HasPrefix(strings.TrimPrefix(name, "KV_"), "UNLESS_"+b.Namespace+"_") {
			ours = append(ours, name)
		}
	}
	err := streams.Err()
	for _, name := range ours {
		err = errors.Join(err, b.js.DeleteStream(ctx, name))
	}
	if err != nil {
		return fmt.Errorf("remove namespace %s: %w", b.Namespace, err)
	}
	return nil
}

// Start runs a loop, such as a scheduler's Run, in the background. Stop ends the
// loop and returns its error, and may be called more than once.
func Start(ctx context.Context, loop func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	returned := make(chan struct{})
	var err error
	go func() {
		defer close(returned)
		err = loop(ctx)
	}()
	return func() error {
		cancel()
		<-returned
		return err
	}
}
