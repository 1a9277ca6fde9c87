//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

// Left to itself, the server takes about a second for each write that a deposed leader must undo.
func TestADeposedLeaderWithManyLostWritesCatchesUp(t *testing.T) {
	const (
		lostWrites = 150
		writeEvery = 20 * time.Millisecond
	)
	configs := testkit.NodeConfigs(t)
	for i := range configs {
		configs[i].Logger = slog.New(slog.DiscardHandler)
	}
	nodes := testkit.Nodes(t, configs...)
	js := nodes[0].JetStream()
	// awaitCopies returns the place of the leader.
	awaitCopies := func(copies int) int {
		t.Helper()
		return testkit.Must(persist(t.Context(), func(ctx context.Context) (leader int, err error) {
			stream, err := js.Stream(ctx, "S")
			if err != nil {
				return 0, err
			}
			group := stream.CachedInfo().Cluster
			current := slices.DeleteFunc(group.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Lag > 50 })
			if len(current)+1 < copies {
				return 0, fmt.Errorf("the stream has %d current copies, want %d", len(current)+1, copies)
			}
			_, err = fmt.Sscanf(group.Leader, "node-%d", &leader)
			return leader - 1, err
		}))(t)
	}
	// Each write comes alone, so that it is an entry of its own in the Raft log.
	write := func(ctx context.Context, js jetstream.JetStream, count int) {
		for ; count > 0 && retry.Pause(ctx, writeEvery) == nil; count-- {
			report(t, js.Conn().Publish("s", nil))
		}
	}
	testkit.Must(persist(t.Context(), func(ctx context.Context) (jetstream.Stream, error) {
		return js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, Replicas: nodeCount})
	}))(t)
	leader := awaitCopies(nodeCount)

	first, second := (leader+1)%nodeCount, (leader+2)%nodeCount
	testkit.Check(t, nodes[first].Close())
	testkit.Check(t, nodes[second].Close())
	write(t.Context(), nodes[leader].JetStream(), lostWrites)
	testkit.Check(t, nodes[leader].Close())

	js = testkit.Nodes(t, configs[first], configs[second])[0].JetStream()
	awaitCopies(nodeCount - 1)
	write(t.Context(), js, lostWrites*3/2)
	testkit.Nodes(t, configs[leader])
	testkit.Run(t, func(ctx context.Context) error {
		write(ctx, js, int(2*testkit.Patience/writeEvery))
		return nil
	})
	began := time.Now()
	awaitCopies(nodeCount)
	t.Logf("it caught up in %s", time.Since(began).Round(time.Millisecond))
}
