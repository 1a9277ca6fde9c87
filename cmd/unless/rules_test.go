//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

func exampleFile(t *testing.T, name string) string {
	return testkit.Must(filepath.Abs(filepath.Join("../../examples/order-timeout/config", name)))(t)
}

// brokerWithOrders starts a broker that has a port and the stream ORDERS.
func brokerWithOrders(t *testing.T) (url string, js jetstream.JetStream) {
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	js = broker.JetStream()
	orders := jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"shop.>", "order.>"}}
	testkit.Must(js.CreateStream(t.Context(), orders))(t)
	return broker.URL(), js
}

func (s *instance) ingest(event string) (answer string) {
	s.t.Helper()
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/v1/ingest", strings.NewReader(event)))(s.t)
	request.Header.Set("Content-Type", "application/cloudevents+json")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	testkit.Check(s.t, err)
	defer response.Body.Close()
	var raw json.RawMessage
	testkit.Check(s.t, json.NewDecoder(response.Body).Decode(&raw))
	return string(raw)
}

func TestTheRulesOfTheExampleAreTriedWithNoServer(t *testing.T) {
	t.Parallel()
	config := exampleFile(t, "unless.toml")
	launch(t, nil, "", "rules", "test", exampleFile(t, "events.jsonl"), "--config", config).expect(0,
		"schedule close north/1002: at 2026-12-25T10:31:00Z", `payload {"order":1002,"shop":"north"}`,
		"cancel close north/1001: issued_at 2026-12-25T10:20:00Z, seal true, reason paid",
		"cancel_all close: tag customer:c-9", "6 events: 5 commands, 1 with no rule, 0 set aside")
	launch(t, nil, `{"subject": "order.paid"}`, "rules", "test", "-", "--config", config).expect(3, "data.shop is missing")
	launch(t, nil, "", "rules", "test", "-").expect(2, "--config unless.toml")
	launch(t, nil, "", "rules", "tset").expect(2, "unless rules test FILE")
}

func TestTheExampleClosesOnlyTheUnpaidOrderAfterAnOutage(t *testing.T) {
	t.Parallel()
	url, js := brokerWithOrders(t)
	lines := testkit.Must(os.ReadFile(exampleFile(t, "events.jsonl")))(t)
	// The samples are moved to yesterday: all are overdue, and none is older than the retention.
	yesterday := time.Now().UTC().AddDate(0, 0, -1).Add(-12 * time.Hour).Format(time.DateOnly)
	for line := range strings.Lines(strings.ReplaceAll(string(lines), "2026-12-25", yesterday)) {
		if strings.Contains(line, "order.paid") {
			// A backlog of orders that are not due yet lies between the overdue ones and their cancels.
			for order := range 2100 {
				data := fmt.Appendf(nil, `{"shop": "west", "order": %d, "customer": "c-1", "payment": "invoice"}`, order)
				testkit.Must(js.PublishAsync("order.placed", data))(t)
			}
		}
		testkit.Must(js.PublishAsync("shop.events", []byte(line)))(t)
	}
	testkit.Receive(t, js.PublishAsyncComplete())

	hook, deliveries := receiver(t)
	s := serve(t, []string{"CLOSE_URL=" + hook}, "--config", exampleFile(t, "unless.toml"), "--nats", url)
	closed := testkit.Receive(t, deliveries)
	if closed.body != `{"order":1002,"shop":"north"}` {
		t.Fatalf("the shop was told to close %s", closed.body)
	}
	closed.reply(http.StatusOK)
	s.awaitState("close", "north/1002", action.StateCompleted)
	s.awaitState("close", "north/1001", action.StateCancelled)
	s.awaitState("close", "south/1001", action.StateCancelled)
	if byCard := s.timeline("close", "south/1002"); len(byCard.Actions) != 0 || len(deliveries) != 0 {
		t.Errorf("got %+v, and %d more deliveries", byCard.Actions, len(deliveries))
	}
}

func TestRulesAndSourcesAreReloaded(t *testing.T) {
	t.Parallel()
	const (
		rule   = "[[kinds.close.on]]\nevent = 'shop.placed'\ndo = 'schedule'\nafter = '1h'\nkey = '%s-{data.order}'\n"
		orders = "[sources.orders]\nstream = 'ORDERS'\n"
	)
	url, js := brokerWithOrders(t)
	publish := func(order int) {
		testkit.Must(js.Publish(t.Context(), "shop.placed", fmt.Appendf(nil, `{"order": %d}`, order)))(t)
	}
	event := func(order int) string {
		return fmt.Sprintf(`{"specversion":"1.0","id":"%d","source":"/shop","type":"shop.placed","data":{"order":%[1]d}}`, order)
	}
	s := serveConfigured(t, fmt.Sprintf(rule, "first"), "--nats", url)
	contains(t, s.ingest(event(1)), "first-1", "scheduled")

	publish(2)
	s.reload(orders+fmt.Sprintf(rule, "second"), taken)
	publish(3)
	s.awaitState("close", "second-3", action.StateWaiting)
	contains(t, s.ingest(event(4)), "second-4", "scheduled")
	if earlier := s.timeline("close", "second-2"); len(earlier.Actions) != 0 {
		t.Errorf("a message from before the source was added gave %+v", earlier.Actions)
	}

	s.reload(orders+fmt.Sprintf(rule, "third")+"seal = true", refused)
	publish(5)
	s.awaitState("close", "second-5", action.StateWaiting)
	s.reload(orders+fmt.Sprintf(rule, "third"), taken)
	publish(6)
	s.awaitState("close", "third-6", action.StateWaiting)
}
