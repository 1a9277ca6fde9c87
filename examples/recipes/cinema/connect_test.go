package main

import (
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

func TestAHoldFromOneConnectionIsCancelledFromAnother(t *testing.T) {
	ctx := t.Context()
	broker := must(embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0"}))
	defer broker.Close()
	other := must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: "cinema"}))
	must(must(scheduler.Define[Hold](other, "expire")).Schedule(ctx, "res-1", Hold{Seat: "F7"}, scheduler.After(time.Hour)))
	t.Setenv("NATS_URL", broker.URL())

	conn := must(nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1)))
	defer conn.Close()
	s := must(scheduler.New(ctx, must(jetstream.New(conn)), scheduler.Config{Namespace: "cinema"}))

	if got := must(must(scheduler.Define[Hold](s, "expire")).Cancel(ctx, "res-1")).Outcome; got != action.Cancelled {
		t.Errorf("the cancel got %s", got)
	}
}
