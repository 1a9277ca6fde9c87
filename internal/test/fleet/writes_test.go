package fleet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAFailingDiskFailsHealthAndCommandsWithItsCause(t *testing.T) {
	t.Parallel()
	f := folder{t: t, dir: t.TempDir()}
	f.session(func(p *process, _ jetstream.JetStream) {
		defer p.work(newTally(t, p.Now).handle)()
		p.schedule("key", scheduler.After(time.Hour))
		// The broker cannot make the log's next block. As on a full disk, it then stops storing and answers no write.
		testkit.Check(t, os.Mkdir(f.file("LOG_0", "2.blk"), 0o700))
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			_, err = p.jobs.Schedule(t.Context(), "large", strings.Repeat(".", 250<<10), scheduler.After(time.Hour))
		}
		wantError(t, err, "is a directory")
		testkit.Check(t, os.RemoveAll(f.file("LOG_0", "2.blk")))

		_, err = p.jobs.Cancel(t.Context(), "key")
		wantError(t, err, "nothing was recorded: the broker has stopped storing")
		p.awaitReport("writes", "is a directory")
	})
	f.session(func(p *process, _ jetstream.JetStream) {
		defer p.work(newTally(t, p.Now).handle)()
		p.cancel("key")
		p.awaitHealth()
	})
}
