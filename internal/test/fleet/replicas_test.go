package fleet

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestStreamsThatAreGivenMoreReplicasAreStillReadFromTheirLeaders(t *testing.T) {
	t.Parallel()
	nodes, clk := startCluster(t), fakeTime()
	js := connect(t, nodes[0].ClientURL())
	parts := []string{"LOG_0", "TIMERS", "DUE", "LABELS"}
	edit := func(change func(*jetstream.StreamConfig)) {
		for _, part := range parts {
			config := stream(t, js, part).CachedInfo().Config
			change(&config)
			testkit.Check(t, retry.Do(t.Context(), func(ctx context.Context) error {
				_, err := js.UpdateStream(ctx, config)
				return err
			}))
		}
	}
	open(t, js, clk, scheduler.Config{Shards: 1, Replicas: 1})
	edit(func(config *jetstream.StreamConfig) { config.AllowDirect = true }) // As streams are that a single server has made.
	earlier := open(t, connect(t, nodes[1].ClientURL()), clk, scheduler.Config{})
	edit(func(config *jetstream.StreamConfig) { config.Replicas = 3 })
	later := open(t, connect(t, nodes[2].ClientURL()), clk, scheduler.Config{})

	// A replica lags only by chance, so this looks for the requests that one could answer.
	direct := testkit.Must(js.Conn().SubscribeSync("$JS.API.DIRECT.GET." + streamName("LOG_0") + ".>"))(t)
	testkit.Check(t, js.Conn().Flush())
	for i := range 40 {
		writer, reader := earlier, later
		if i%2 == 0 {
			writer, reader = later, earlier
		}
		key := fmt.Sprint("key", i)
		writer.schedule(key, scheduler.After(time.Hour))
		writer.cancel(key)
		equal(t, "the number of cancels that are read", reader.countEvents(key, action.TaskCancelled), 1)
	}
	gets, _, err := direct.Pending()
	testkit.Check(t, err)
	equal(t, "the number of direct gets", gets, 0)

	_ = earlier.Health(t.Context())
	equal(t, "the replicas that the earlier process allows for", engine.Of(earlier.Scheduler).Namespace.Replicas(), 3)

	// A server that is shut down while it creates a replica leaves the goroutines of that replica behind.
	for _, part := range parts {
		testkit.Eventually(t, "the new replicas of "+part+" are current", func() bool {
			replicas := stream(t, js, part).CachedInfo().Cluster.Replicas
			return len(replicas) == 2 && replicas[0].Current && replicas[1].Current
		})
	}
}
