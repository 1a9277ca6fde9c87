//go:build fault

package source_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
)

func TestOnAClusterAnotherNodeTakesOverASource(t *testing.T) {
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			nodes := testkit.Nodes(t, testkit.NodeConfigs(t)...)
			s := &shop{t: t, js: nodes[0].JetStream(), clock: clock.NewFake(opening), closed: map[string]int{}}
			doomed := s.open()
			s.makeStream(jetstream.StreamConfig{Replicas: 3, Retention: retention})
			testkit.Check(t, doomed.engine.Sources.Add(t.Context(), orders()))
			stop := doomed.work()
			placed, keys := numbered(200, nil)
			s.publish("order.placed", placed...)
			doomed.settle()
			stop()
			s.publish("order.paid", placed[:100]...)

			s.js = nodes[1].JetStream()
			survivor := s.open(orders())
			testkit.Check(t, nodes[0].Close())
			s.pass(time.Hour)
			survivor.work()
			testkit.Eventually(t, "the unpaid orders close", func() bool { return len(s.closedOrders()) >= 100 })
			s.wantClosed(keys[100:]...)
			status := testkit.Must(retry.Get(t.Context(), survivor.engine.Sources.Status))(t)
			equal(t, "the messages dropped", status[0].Dropped, 0)
		})
	}
}
