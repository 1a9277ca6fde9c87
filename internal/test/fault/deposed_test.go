//go:build fault && linux

package fault

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// A real deposed leader is heard for about a second after a partition heals, which
// the fault test meets only by luck. Here a subscriber gives its answers, ahead of the true leader's.
func TestADeposedLeadersRefusalIsNotBelieved(t *testing.T) {
	const (
		refusal  = `{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 0"},"seq":0}`
		notFound = `{"error":{"code":404,"err_code":10037,"description":"no message found"}}`
	)
	brokers := startNATS(t, evidenceDir(t))
	_, s := openOn(t, brokers.nodes[0])
	kind := testkit.Must(scheduler.Define[task](s, plainKind))(t)
	schedule := func(id string, want action.Outcome) {
		t.Helper()
		result := testkit.Must(kind.Schedule(t.Context(), "k", task{}, scheduler.After(time.Hour), scheduler.ID(id)))(t)
		if result.Outcome != want {
			t.Fatalf("the schedule of %s was answered %s, want %s", id, result.Outcome, want)
		}
	}
	schedule("first", action.Scheduled)
	shard := testkit.Must(s.Store().Last(t.Context(), plainKind, "k"))(t).Shard
	log := brokers.names.StreamName(fmt.Sprint("LOG_", shard))

	// From a follower, the true leader's answers take a slow route.
	leader := testkit.Must(brokers.leader(t.Context(), log, true))(t)
	conn, s := openOn(t, brokers.nodes[(slices.Index(brokers.nodes, leader)+1)%nodeCount])
	kind = testkit.Must(scheduler.Define[task](s, plainKind))(t)
	schedule("first", action.Duplicate)
	leader.routes.delay(200 * time.Millisecond)
	for subject, answer := range map[string]string{brokers.names.LogPrefix(shard) + ">": refusal, "$JS.API.STREAM.MSG.GET." + log: notFound} {
		sub := testkit.Must(conn.Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond([]byte(answer)) }))(t)
		testkit.Check(t, sub.AutoUnsubscribe(2))
	}
	schedule("second", action.Scheduled)

	// A refusal is still believed when the record that the process remembers has been removed.
	leader.routes.heal()
	testkit.Check(t, testkit.Must(testkit.Must(jetstream.New(conn))(t).Stream(t.Context(), log))(t).Purge(t.Context()))
	schedule("second", action.Scheduled)
}

func openOn(t *testing.T, n *node) (*nats.Conn, *scheduler.Scheduler) {
	s, conn, err := open(t.Context(), "client", n.clientAddr, os.Stderr)
	testkit.Check(t, err)
	t.Cleanup(conn.Close)
	return conn, s
}
