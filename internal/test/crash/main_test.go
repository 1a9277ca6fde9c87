package crash

import (
	"context"
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) {
	if os.Getenv(nodeVariable) == "" {
		testkit.Main(m)
		return
	}
	config := readNodeConfig()
	serveNode(context.Background(), config, func(ctx context.Context, js jetstream.JetStream, asked scheduler.Config) (*scheduler.Scheduler, error) {
		return testkit.Open(ctx, engine.Options{SyncDelay: config.SyncDelay}, js, asked)
	})
}
