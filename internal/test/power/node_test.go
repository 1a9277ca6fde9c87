//go:build power && linux

package power

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/scheduler"
)

const (
	// nodeVariable holds a nodeConfig as JSON, and makes the program a node: the process whose power is cut.
	nodeVariable = "UNLESS_TEST_POWER_NODE"

	shards    = 2
	retention = 3 * time.Second
	lease     = time.Second
	slots     = 32
	// handlerTime lets each cut find handlers at work.
	handlerTime = 5 * time.Millisecond
	beatEvery   = 100 * time.Millisecond
)

type nodeConfig struct {
	Dir  string
	Sync embedded.Sync
	// BeatFile is synced for each beat. It lies beside the image, where its syncs do not help the broker.
	BeatFile string
}

type verb string

const (
	verbSchedule        verb = "schedule"
	verbCancel          verb = "cancel"
	verbErase           verb = "erase"
	verbRead            verb = "read"
	verbRun             verb = "run"
	verbHealth          verb = "health"
	verbRewriteMetadata verb = "rewrite metadata"
)

// order is a call for a node to make. Each key has one action, whose id is the key.
type order struct {
	Number  int
	Verb    verb
	Key     string    `json:",omitzero"`
	Tenant  string    `json:",omitzero"`
	DueAt   time.Time `json:",omitzero"`
	Padding int       `json:",omitzero"`
}

// report is a line of a node's output. It has one of these.
type report struct {
	Answer *answer `json:",omitzero"`
	Run    *run    `json:",omitzero"`
	Beat   bool    `json:",omitzero"`
}

// answer is sent only after the call has returned.
type answer struct {
	Order   order
	Outcome action.Outcome `json:",omitzero"`
	// A read that finds no action has no State.
	State   action.State `json:",omitzero"`
	Attempt int          `json:",omitzero"`
	DueAt   time.Time    `json:",omitzero"`
	Error   string       `json:",omitzero"`
	Held    bool         `json:",omitzero"`
}

// run is sent as a handler begins.
type run struct {
	Key     string
	Attempt int
	At      time.Time
	// Intact says that the payload is the key's own.
	Intact bool
}

// payloadOf begins with text that can be found again in the broker's files.
func payloadOf(key string, padding int) string {
	return "payload[" + key + "]" + strings.Repeat(".", padding)
}

func isPayloadOf(key, payload string) bool {
	return strings.TrimRight(payload, ".") == payloadOf(key, 0)
}

type node struct {
	scheduler *scheduler.Scheduler
	kind      *scheduler.Kind[string]
	saying    sync.Mutex
}

// serveNode obeys the orders on its input, many at once, until it is killed.
func serveNode() error {
	var config nodeConfig
	if err := json.Unmarshal([]byte(os.Getenv(nodeVariable)), &config); err != nil {
		return err
	}
	ctx := context.Background()
	n, err := openNode(ctx, config)
	if err != nil {
		return err
	}
	if config.Sync == embedded.SyncInterval {
		go func() { log.Fatal(n.beat(config.BeatFile)) }()
	}
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if err := orders.Decode(&o); err != nil {
			return fmt.Errorf("read an order: %w", err)
		}
		go func() {
			a, err := n.obey(ctx, o)
			a.Order = o
			if err != nil {
				a.Error, a.Held = err.Error(), errors.Is(err, loss.ErrHeld)
			}
			n.say(report{Answer: &a})
		}()
	}
}

func openNode(ctx context.Context, config nodeConfig) (*node, error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	broker, err := embedded.Start(ctx, embedded.Config{Dir: config.Dir, Sync: config.Sync, Logger: logger})
	if err != nil {
		return nil, err
	}
	n := &node{}
	settings := scheduler.Config{Shards: shards, Retention: retention, Lease: lease, Logger: logger}
	n.scheduler, err = scheduler.New(ctx, broker.JetStream(), settings)
	if err != nil {
		return nil, err
	}
	n.kind, err = scheduler.Define[string](n.scheduler, "job")
	if err != nil {
		return nil, err
	}
	return n, n.kind.Handle(n.handle, scheduler.Concurrency(slots),
		scheduler.MaxAttempts(scheduler.UnlimitedAttempts), scheduler.Backoff(handlerTime, lease))
}

func (n *node) say(r report) {
	n.saying.Lock()
	defer n.saying.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		log.Fatal(err)
	}
}

func (n *node) handle(_ context.Context, job *scheduler.Job[string]) error {
	n.say(report{Run: &run{Key: job.Key, Attempt: job.Attempt, At: time.Now(), Intact: isPayloadOf(job.Key, job.Payload)}})
	time.Sleep(handlerTime)
	return nil
}

// beat is a clock that stalls when the broker's own syncs would: each beat needs a timer, the processor and the disk.
func (n *node) beat(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for {
		time.Sleep(beatEvery)
		if _, err := file.WriteString("."); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		n.say(report{Beat: true})
	}
}

func (n *node) obey(ctx context.Context, o order) (answer, error) {
	switch o.Verb {
	case verbSchedule:
		options := []scheduler.ScheduleOption{scheduler.ID(o.Key)}
		if o.Tenant != "" {
			options = append(options, scheduler.Tenant(o.Tenant))
		}
		result, err := n.kind.Schedule(ctx, o.Key, payloadOf(o.Key, o.Padding), scheduler.At(o.DueAt), options...)
		return answer{Outcome: result.Outcome}, err
	case verbCancel:
		result, err := n.kind.Cancel(ctx, o.Key)
		return answer{Outcome: result.Outcome}, err
	case verbErase:
		result, err := n.kind.Erase(ctx, o.Key)
		return answer{Outcome: result.Outcome}, err
	case verbRead:
		return n.read(ctx, o.Key)
	case verbRun:
		go func() { log.Fatal("Run returned: ", n.scheduler.Run(ctx)) }()
		return answer{}, nil
	case verbHealth:
		return answer{}, n.scheduler.Health(ctx)
	case verbRewriteMetadata:
		// The end of a pause is stored in the first log's metadata, and this pause is over at once.
		return answer{}, n.scheduler.PauseCleaning(ctx, time.Nanosecond)
	}
	return answer{}, fmt.Errorf("no such verb: %q", o.Verb)
}

func (n *node) read(ctx context.Context, key string) (answer, error) {
	found, payload, err := n.kind.Get(ctx, key, key)
	if errors.Is(err, scheduler.ErrNotFound) {
		return answer{}, nil
	}
	if err == nil && !isPayloadOf(key, payload) {
		err = fmt.Errorf("the action is %s, and has the payload %.40q", found.State, payload)
	}
	return answer{State: found.State, Attempt: found.Attempt, DueAt: found.DueAt}, err
}
