package ingest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var orders = ingest.Source{Name: "orders", Stream: "ORDERS"}

type shop struct {
	*schedulertest.Env
	t       *testing.T
	closing *scheduler.Kind[Order]

	mu     sync.Mutex
	closed []string
}

func newShop(t *testing.T, defaults ...scheduler.KindOption) *shop {
	s := &shop{Env: schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1}}), t: t}
	stream := jetstream.StreamConfig{Name: orders.Stream, Subjects: []string{"order.>", "shop.>"}}
	testkit.Must(s.JetStream().CreateStream(t.Context(), stream))(t)
	s.closing = testkit.Must(scheduler.Define[Order](s.Scheduler(), "close", defaults...))(t)
	testkit.Check(t, s.closing.Handle(func(_ context.Context, job *scheduler.Job[Order]) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = append(s.closed, job.Payload.ID)
		return nil
	}))
	return s
}

func (s *shop) publish(subject, body string) {
	s.t.Helper()
	testkit.Must(s.JetStream().Publish(s.t.Context(), subject, []byte(body)))(s.t)
}

func (s *shop) wantClosed(want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := slices.Sorted(slices.Values(s.closed)); !slices.Equal(got, want) {
		s.t.Errorf("closed %q, want %q", got, want)
	}
}

func closeLater(e ingest.Event[Order]) (scheduler.Item[Order], error) {
	item := scheduler.Item[Order]{Key: e.Data.ID, Payload: e.Data, When: scheduler.After(30 * time.Minute)}
	item.Options = append(item.Options, scheduler.Tags("shop:"+e.Data.Shop))
	switch {
	case e.Data.Invoiced:
		return item, fmt.Errorf("invoiced: %w", ingest.ErrIgnore)
	case e.Data.Shop == "":
		return item, errors.New("the order has no shop")
	case e.Data.Shop == "broken":
		panic(e.Data)
	}
	return item, nil
}

func keepOpen(e ingest.Event[Order]) (ingest.Target, error) {
	return ingest.Target{Key: e.Data.ID}, nil
}

func TestRulesScheduleAndCancel(t *testing.T) {
	t.Parallel()
	s := newShop(t, scheduler.Grace(time.Minute))
	s.publish("order.placed", `{"id":"before","shop":"a"}`)
	shopClosed := func(e ingest.Event[struct{}]) (ingest.Selection, error) {
		return ingest.Selection{Tag: "shop:" + strings.Split(e.Subject, ".")[1]}, nil
	}
	testkit.Check(t, ingest.AddSource(t.Context(), s.Scheduler(), orders,
		ingest.Schedule(s.closing, "order.placed", closeLater),
		ingest.Cancel(s.closing, "order.paid", keepOpen),
		ingest.CancelAll(s.closing, "shop.*.closed", shopClosed),
	))
	s.publish("order.placed", `{"id":"unpaid","shop":"a","unknown":1}`)
	s.publish("order.placed", `{"id":"paid","shop":"a"}`)
	s.publish("order.placed", `{"id":"invoiced","shop":"a","invoiced":true}`)
	s.publish("order.placed", `{"id":"gone","shop":"b"}`)
	untimed := `{"specversion":"1.0","id":"1","source":"/","type":"order.placed","data":{"id":"twice","shop":"a"}}`
	s.publish("order.any", untimed)
	s.Advance(10 * time.Minute)
	s.publish("order.any", untimed)
	s.publish("order.paid", `{"id":"paid"}`)
	s.publish("shop.b.closed", "")
	s.Advance(20 * time.Minute)
	s.wantClosed()
	s.Advance(time.Minute) // The kind's grace.
	s.wantClosed("twice", "unpaid")
	s.Advance(time.Hour)
	s.wantClosed("twice", "unpaid")
}

func TestEventsThatCannotBeUsedAreSetAside(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	causes := map[string]string{
		`{"id":"1"}`:                      "the order has no shop",
		`{"id":"secret","shop":"broken"}`: "panicked",
		`{"id":["secret"]}`:               "field ID is a JSON array",
		`{"id":"1"} secret`:               "not valid JSON",
		`{"shop":"a"}`:                    "key must be",
		``:                                "there is none",
		`{"specversion":"1.0"}`:           "malformed",
	}
	for body := range causes {
		s.publish("order.placed", body)
	}
	s.publish("order.placed", `{"id":"good","shop":"a"}`)
	fromStart := orders
	fromStart.FromStart = true
	placed := ingest.Schedule(s.closing, "order.placed", closeLater)
	testkit.Check(t, ingest.AddSource(t.Context(), s.Scheduler(), fromStart, placed))
	s.Advance(time.Hour)
	s.wantClosed("good")

	status := testkit.Must(engine.Of(s.Scheduler()).Sources.Status(t.Context()))(t)[0]
	shown := fmt.Sprint(status.Recent)
	if int(status.SetAside) != len(causes) || strings.Contains(shown, "secret") {
		t.Errorf("got %+v, want %d set aside with none of their data", status, len(causes))
	}
	for _, cause := range causes {
		if !strings.Contains(shown, cause) {
			t.Errorf("%s lacks the cause %q", shown, cause)
		}
	}
}

// payloadOf returns what a rule that passes on a D makes of a message's body.
func payloadOf[D any](s *shop, body string) string {
	kind := testkit.Must(scheduler.Define[D](s.Scheduler(), "any"))(s.t)
	rule := ingest.Schedule(kind, ">", func(e ingest.Event[D]) (scheduler.Item[D], error) {
		return scheduler.Item[D]{Key: "k", Payload: e.Data, When: scheduler.At(e.Time)}, nil
	})
	rules := testkit.Must(eventrule.Of([]ingest.Rule{rule}, s.Scheduler().Namespace()))(s.t)
	made := eventrule.Translate(rules, orders.Name, source.Message{Subject: "a", Data: []byte(body), StoredAt: s.Now()})
	if len(made.Commands) == 0 {
		return fmt.Sprint(made.Unusable)
	}
	return string(made.Commands[0].Payload)
}

func TestDataKeepsItsDigitsAndBytes(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const big = `{"n":12345678901234567890123,"x":0.10000000000000000000001}`
	for _, pair := range [][2]string{
		{payloadOf[map[string]any](s, big), big},
		{payloadOf[json.RawMessage](s, `{"b": 1, "a": 2}`), `{"b": 1, "a": 2}`},
		{payloadOf[[]byte](s, "\xff"), `"/w=="`},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got the payload %s, want %s", pair[0], pair[1])
		}
	}
}

func TestAddSourceRefusesWhatCouldNeverWork(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	keeping := testkit.Must(scheduler.Define[Order](s.Scheduler(), "digest", scheduler.Mode(action.ModeKeep)))(t)
	elsewhere := testkit.Scheduler(t, s.JetStream(), scheduler.Config{Namespace: "other", Shards: 1})
	foreign := testkit.Must(scheduler.Define[Order](elsewhere, "close"))(t)
	type hidden struct{ id string }
	byHidden := func(e ingest.Event[hidden]) (ingest.Target, error) { return ingest.Target{Key: e.Data.id}, nil }
	for cause, rules := range map[string][]ingest.Rule{
		"at least one":      nil,
		"has no function":   {{}},
		"use debounce":      {ingest.Schedule(keeping, "a", closeLater)},
		"kind is nil":       {ingest.Schedule(nil, "a", closeLater)},
		"function is nil":   {ingest.Cancel[Order, Order](s.closing, "a", nil)},
		"wildcard":          {ingest.Cancel(s.closing, "order*", keepOpen)},
		"namespace":         {ingest.Cancel(foreign, "a", keepOpen)},
		"no exported field": {ingest.Cancel(s.closing, "a", byHidden)},
	} {
		err := ingest.AddSource(t.Context(), s.Scheduler(), orders, rules...)
		if _, refused := errors.AsType[*action.InputError](err); !refused || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal with %q", err, cause)
		}
	}
}
