package source_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const timeout = 30 * time.Minute

var opening = time.Date(2030, time.March, 1, 9, 0, 0, 0, time.UTC)

// order is the data of an event. Placing it schedules the kind close, and paying cancels that.
type order struct {
	Key     string
	At      time.Time
	Mode    action.Mode `json:",omitempty"`
	Padding int         `json:",omitempty"`
}

func translate(m source.Message) source.Event {
	e := source.Event{Type: m.Subject}
	var o order
	if err := json.Unmarshal(m.Data, &o); err != nil {
		e.Unusable = []source.Unusable{{Kind: "close", Cause: errors.New("its data is not JSON")}}
		return e
	}
	c := command.Command{Kind: "close", Key: o.Key, IssuedAt: o.At}
	switch m.Subject {
	case "order.placed":
		c.Operation, c.When, c.Mode = command.Schedule, rules.After(timeout), o.Mode
		c.Payload = []byte(`"` + strings.Repeat(".", o.Padding) + `"`)
	case "order.paid":
		c.Operation = command.Cancel
	default:
		return e
	}
	e.Commands = []command.Command{c}
	return e
}

func orders() source.Spec {
	return source.Spec{Name: "orders", Stream: "ORDERS", Kind: "close", Translate: translate}
}

// shop is a broker with a stream of orders, on fake time.
type shop struct {
	t     *testing.T
	js    jetstream.JetStream
	clock *clock.Fake
	codec encryption.Codec
	log   logbook

	mu     sync.Mutex
	closed map[string]int
}

func newShop(t *testing.T) *shop {
	s := emptyShop(t, embedded.Config{})
	s.makeStream(jetstream.StreamConfig{})
	return s
}

func emptyShop(t *testing.T, config embedded.Config) *shop {
	return &shop{t: t, js: testkit.Broker(t, config).JetStream(), clock: clock.NewFake(opening), closed: map[string]int{}}
}

func (s *shop) makeStream(config jetstream.StreamConfig) {
	config.Name, config.Subjects = "ORDERS", []string{"order.>"}
	testkit.Must(s.js.CreateStream(s.t.Context(), config))(s.t)
}

func (s *shop) stream() jetstream.Stream {
	return testkit.Must(s.js.Stream(s.t.Context(), "ORDERS"))(s.t)
}

func (s *shop) publish(subject string, orders ...order) {
	s.t.Helper()
	var acks []jetstream.PubAckFuture
	for _, o := range orders {
		if o.At.IsZero() {
			o.At = s.clock.Now()
		}
		data := testkit.Must(json.Marshal(o))(s.t)
		acks = append(acks, testkit.Must(s.js.PublishAsync(subject, data, jetstream.WithStallWait(testkit.Patience)))(s.t))
	}
	for _, ack := range acks {
		testkit.Receive(s.t, ack.Ok())
	}
}

func (s *shop) pass(d time.Duration) { s.clock.Set(s.clock.Now().Add(d)) }

func (s *shop) closedOrders() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.closed))
}

func (s *shop) wantClosed(keys ...string) {
	s.t.Helper()
	slices.Sort(keys)
	if got := s.closedOrders(); !slices.Equal(got, keys) {
		s.t.Fatalf("%d orders were closed, not %d: %.300s, not %.300s", len(got), len(keys), fmt.Sprint(got), fmt.Sprint(keys))
	}
}

type process struct {
	*shop
	*scheduler.Scheduler
	engine  *engine.Engine
	closing *scheduler.Kind[string]
}

// open returns a process that knows the sources, and neither runs nor handles anything.
func (s *shop) open(specs ...source.Spec) *process {
	s.t.Helper()
	config := scheduler.Config{Shards: 1, Codec: s.codec, Logger: slog.New(slog.NewTextHandler(io.MultiWriter(&s.log, s.t.Output()), nil))}
	opened := testkit.Must(testkit.Open(s.t.Context(), engine.Options{Clock: s.clock}, s.js, config))(s.t)
	p := &process{shop: s, Scheduler: opened, engine: engine.Of(opened)}
	p.closing = testkit.Must(scheduler.Define[string](opened, "close"))(s.t)
	testkit.Check(s.t, p.engine.Sources.Add(s.t.Context(), specs...))
	return p
}

func (p *process) work() (stop func()) {
	testkit.Check(p.t, p.closing.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closed[job.Key]++
		return nil
	}))
	return testkit.Run(p.t, p.Run)
}

func (p *process) settle(others ...*process) {
	p.t.Helper()
	engines := []*engine.Engine{p.engine}
	for _, other := range others {
		engines = append(engines, other.engine)
	}
	testkit.Eventually(p.t, "all is at rest", func() bool {
		resting, _, err := engine.RestTogether(p.t.Context(), engines...)
		testkit.Check(p.t, err)
		return resting
	})
}

func (p *process) status() source.Status {
	return testkit.Must(p.engine.Sources.Status(p.t.Context()))(p.t)[0]
}

func (p *process) states(key string) (states []action.State) {
	for _, a := range testkit.Must(p.closing.Timeline(p.t.Context(), key))(p.t).Actions {
		states = append(states, a.State)
	}
	return states
}

func (p *process) awaitTrouble(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, "health says "+text, func() bool {
		return strings.Contains(fmt.Sprint(p.Health(p.t.Context())), text)
	})
}

func numbered(count int, change func(i int, o *order)) (orders []order, keys []string) {
	for i := range count {
		o := order{Key: fmt.Sprint("order-", i)}
		if change != nil {
			change(i, &o)
		}
		orders, keys = append(orders, o), append(keys, o.Key)
	}
	return orders, keys
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}
