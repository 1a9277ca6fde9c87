package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAHoldFromOneNodeIsCancelledFromAnother(t *testing.T) {
	ctx, configs := t.Context(), testkit.NodeConfigs(t)
	t.Chdir(t.TempDir())
	t.Setenv("PEERS", strings.Join(configs[0].Peers, ","))
	t.Setenv("PEER_LISTEN", configs[0].PeerListen)
	t.Setenv("CLUSTER_SECRET", testkit.ClusterSecret)
	others := make(chan []*embedded.Broker, 1)
	go func() { others <- testkit.Nodes(t, configs[1:]...) }()

	broker := must(embedded.Start(ctx, embedded.Config{
		Dir:           "node-data",
		Peers:         strings.Split(os.Getenv("PEERS"), ","),
		PeerListen:    os.Getenv("PEER_LISTEN"),
		ClusterSecret: os.Getenv("CLUSTER_SECRET"),
	}))
	defer broker.Close()
	s := must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: "cinema"}))

	other := must(scheduler.New(ctx, testkit.Receive(t, others)[0].JetStream(), scheduler.Config{Namespace: "cinema"}))
	must(must(scheduler.Define[Hold](other, "expire")).Schedule(ctx, "res-1", Hold{Seat: "F7"}, scheduler.After(time.Hour)))
	if got := must(must(scheduler.Define[Hold](s, "expire")).Cancel(ctx, "res-1")).Outcome; got != action.Cancelled {
		t.Errorf("the cancel got %s", got)
	}
}
