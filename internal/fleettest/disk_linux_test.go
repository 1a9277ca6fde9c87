package fleettest

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/scheduler"
)

func TestAFullDiskFailsHealthAndCommandsWithItsCause(t *testing.T) {
	t.Parallel()
	f := folder{t: t, dir: t.TempDir()}
	f.session(func(p *process, _ jetstream.JetStream) {
		defer p.work(newTally(t, p.Now).handle)()
		p.schedule("key", scheduler.After(time.Hour))
		// The log's next block is a device that never has room.
		if err := os.Symlink("/dev/full", f.file("LOG_0", "2.blk")); err != nil {
			t.Fatal(err)
		}
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			_, err = p.jobs.Schedule(t.Context(), "large", strings.Repeat(".", 250<<10), scheduler.After(time.Hour))
		}
		wantError(t, err, "no space left on device")
		_ = os.Remove(f.file("LOG_0", "2.blk")) // The broker may have removed it.

		_, err = p.jobs.Cancel(t.Context(), "key")
		wantError(t, err, "nothing was recorded: the broker has stopped storing")
		p.awaitTrouble("writes", "no space left on device")
	})
	f.session(func(p *process, _ jetstream.JetStream) {
		defer p.work(newTally(t, p.Now).handle)()
		p.cancel("key")
		p.awaitHealth()
	})
}
