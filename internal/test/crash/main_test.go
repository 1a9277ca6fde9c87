package crash

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/seam"
)

func TestMain(m *testing.M) {
	if os.Getenv(nodeVariable) == "" {
		os.Exit(m.Run())
	}
	config := readNodeConfig()
	serveNode(seam.With(context.Background(), &seam.Seam{Clock: clock.NewSystem(time.Now), SyncDelay: config.SyncDelay}), config)
}
