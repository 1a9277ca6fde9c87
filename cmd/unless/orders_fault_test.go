//go:build fault

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

var streamOrders = flag.Int("orders", 6000, "how many orders are placed while the server is down")

const orderRules = `
[sources.orders]
stream = "ORDERS"

[kinds.close]
webhook = %q

[[kinds.close.on]]
event = "order.placed"
do = "schedule"
key = "{data.order}"
after = "30m"

[[kinds.close.on]]
event = "order.paid"
do = "cancel"
key = "{data.order}"
`

func TestOrdersFromAStreamCloseOnlyIfUnpaid(t *testing.T) {
	for _, kills := range []int{0, 4} {
		t.Run(fmt.Sprint(kills, " kills"), func(t *testing.T) {
			broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
			js := broker.JetStream()
			testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"order.>"}}))(t)
			shop := &closedOrders{closed: map[int]bool{}}
			config := writeFile(t, "unless.toml", fmt.Sprintf(orderRules, handle(t, shop.close).URL))
			start := func() *instance {
				return serve(t, nil, "--nats", broker.URL(), "--config", config, "--shards", "4", "--lease", "2s")
			}
			start().signal(syscall.SIGTERM).expect(0)

			// Every cancel lies behind every schedule, and every fire time has passed.
			orders := *streamOrders
			publishOrders(t, js, "order.placed", time.Now().Add(-time.Hour), orders, 1)
			publishOrders(t, js, "order.paid", time.Now().Add(-45*time.Minute), orders, 2)

			began := time.Now()
			for kill := range kills {
				doomed := start()
				awaitProgress(t, (kill+1)*orders*3/2/(kills+1), func() int { return recordsInLogs(t, js) })
				testkit.Receive(t, doomed.signal(syscall.SIGKILL).ended)
			}
			last := start()
			awaitProgress(t, orders/2, func() int { return shop.count(1) })
			last.signal(syscall.SIGTERM).expect(0)
			t.Logf("%d unpaid orders were closed in %s", shop.count(1), time.Since(began).Round(time.Second))
			if paid := shop.count(0); paid > 0 {
				t.Errorf("%d paid orders were closed", paid)
			}
		})
	}
}

// closedOrders is the shop's webhook. The orders with even numbers are paid.
type closedOrders struct {
	mu       sync.Mutex
	closed   map[int]bool
	byParity [2]int
}

func (c *closedOrders) close(w http.ResponseWriter, r *http.Request) {
	var payload struct{ Order int }
	if err := json.NewDecoder(r.Body).Decode(&payload); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	order := payload.Order
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed[order] {
		c.closed[order] = true
		c.byParity[order%2]++
	}
}

func (c *closedOrders) count(parity int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byParity[parity]
}

func publishOrders(t *testing.T, js jetstream.JetStream, subject string, at time.Time, orders, step int) {
	const event = `{"specversion": "1.0", "id": "%s-%d", "source": "shop", "type": %[1]q, "time": %[3]q, "data": {"order": %[2]d}}`
	var acks []jetstream.PubAckFuture
	for order := 0; order < orders; order += step {
		data := fmt.Appendf(nil, event, subject, order, at.Format(time.RFC3339Nano))
		acks = append(acks, testkit.Must(js.PublishAsync(subject, data, jetstream.WithStallWait(testkit.Patience)))(t))
	}
	for _, ack := range acks {
		testkit.Receive(t, ack.Ok())
	}
}

func recordsInLogs(t *testing.T, js jetstream.JetStream) (records int) {
	for shard := range 4 {
		log := testkit.Must(js.Stream(t.Context(), fmt.Sprint("UNLESS_default_LOG_", shard)))(t)
		records += int(log.CachedInfo().State.LastSeq)
	}
	return records
}

// awaitProgress waits for a count for as long as it keeps rising.
func awaitProgress(t *testing.T, want int, count func() int) {
	t.Helper()
	for had := count(); had < want; had = count() {
		testkit.Eventually(t, fmt.Sprint("the count passes ", had), func() bool { return count() > had })
	}
}
