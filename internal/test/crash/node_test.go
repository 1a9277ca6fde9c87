package crash

// This file is also built against an earlier release, so it may use only that release's
// public API, and nothing from the package's other files.

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

const (
	// nodeVariable holds a nodeConfig as JSON, and makes the program a node.
	nodeVariable = "UNLESS_TEST_NODE"
	kindName     = "job"
	// The handler never returns for a key that begins with stuckPrefix.
	stuckPrefix = "stuck"
	nodeSlots   = 4096
)

type nodeConfig struct {
	// Dir is the folder of the node's own broker. Without one, it uses the broker at URL.
	Dir, URL string
	Sync     embedded.Sync
	// An Idle node gives commands, but is not in Run until it gets the order "run".
	Idle             bool
	Retention, Lease time.Duration
	SyncDelay        time.Duration
}

// order is a command for a node to give. An action's id is its key.
type order struct {
	Number          int
	Verb, Key, Text string
	At              time.Time
}

// report is a line of a node's output: that it is ready, that a handler has begun, or the answer to an order.
type report struct {
	Ready   bool
	URL     string
	Ran     *run
	Number  int
	Outcome action.Outcome
	Error   string
	Heap    uint64
	// Operation is the id of a cancel-all.
	Operation string
}

type run struct{ Key, Payload string }

// newerVerbs has the orders that an earlier release cannot give, which other files add.
var newerVerbs = map[string]func(context.Context, *scheduler.Scheduler, order) report{}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func readNodeConfig() (config nodeConfig) {
	must(0, json.Unmarshal([]byte(os.Getenv(nodeVariable)), &config))
	return config
}

// serveNode obeys the orders on its input, many at once. When that ends, it stops cleanly.
func serveNode(ctx context.Context, config nodeConfig, open func(context.Context, jetstream.JetStream, scheduler.Config) (*scheduler.Scheduler, error)) {
	var js jetstream.JetStream
	if config.Dir == "" {
		conn := must(nats.Connect(config.URL, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond)))
		defer conn.Close()
		js = must(jetstream.New(conn))
	} else {
		broker := must(embedded.Start(ctx, embedded.Config{Dir: config.Dir, Sync: config.Sync, Listen: "127.0.0.1:0"}))
		defer func() { must(0, broker.Close()) }()
		js, config.URL = broker.JetStream(), broker.URL()
	}
	var printing sync.Mutex
	say := func(r report) {
		printing.Lock()
		defer printing.Unlock()
		must(0, json.NewEncoder(os.Stdout).Encode(r))
	}

	s := must(open(ctx, js, scheduler.Config{Shards: 1, Retention: config.Retention, Lease: config.Lease}))
	kind := must(scheduler.Define[string](s, kindName))
	must(0, kind.Handle(func(ctx context.Context, job *scheduler.Job[string]) error {
		say(report{Ran: &run{job.Key, job.Payload}})
		if strings.HasPrefix(job.Key, stuckPrefix) {
			<-ctx.Done()
		}
		return ctx.Err()
	}, scheduler.Concurrency(nodeSlots)))

	var work sync.WaitGroup
	defer work.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	begin := func() { work.Go(func() { must(0, s.Run(running)) }) }
	if !config.Idle {
		begin()
	}
	say(report{Ready: true, URL: config.URL})
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		switch o.Verb {
		case "run":
			begin()
		case "weigh":
			say(report{Number: o.Number, Heap: liveHeap()})
		default:
			work.Go(func() {
				if newer := newerVerbs[o.Verb]; newer != nil {
					say(newer(ctx, s, o))
					return
				}
				outcome, err := obey(ctx, kind, o)
				answer := report{Number: o.Number, Outcome: outcome}
				if err != nil {
					answer.Error = err.Error()
				}
				say(answer)
			})
		}
	}
}

func liveHeap() uint64 {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

func obey(ctx context.Context, kind *scheduler.Kind[string], o order) (action.Outcome, error) {
	switch o.Verb {
	case "schedule":
		result, err := kind.Schedule(ctx, o.Key, o.Text, scheduler.At(o.At), scheduler.ID(o.Key))
		return result.Outcome, err
	case "reschedule":
		result, err := kind.Reschedule(ctx, o.Key, scheduler.At(o.At))
		return result.Outcome, err
	case "cancel":
		result, err := kind.Cancel(ctx, o.Key, scheduler.Reason(o.Text))
		return result.Outcome, err
	case "erase":
		result, err := kind.Erase(ctx, o.Key)
		return result.Outcome, err
	case "find":
		timeline, err := kind.Timeline(ctx, o.Key)
		if len(timeline.Actions) == 0 {
			return action.NotFound, err
		}
		return action.Outcome(timeline.Actions[0].State), err
	}
	return "", fmt.Errorf("no such verb: %q", o.Verb)
}
