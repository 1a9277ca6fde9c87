//go:build fault && unix

package crash

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

// While the cleaner is frozen, another takes over and cuts far past it, and some of what it was carrying is cancelled and forgotten.
func TestAFrozenCleanerDoesNoHarmWhenItWakes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	for step := range 3 {
		m := cleaningMoment(step, random)
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			config := nodeConfig{Dir: t.TempDir(), Retention: time.Second, Idle: true}
			broker := start(t, config)
			c := connect(t, broker.url)
			book := &ledger{waiting: map[string]uint64{}}
			extendAndAwaitCut := func() {
				book.extend(c, broker)
				c.awaitCutPast(book.waiting[fmt.Sprint("waiting", book.rounds-1, "-0")])
				book.check(c, broker)
			}
			book.extend(c, broker)

			member := nodeConfig{URL: broker.url, Idle: true, SyncDelay: 200 * time.Millisecond}
			sleeper, successor := start(t, member), start(t, member)
			frozen := c.at(m, func() {
				if err := sleeper.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
					t.Error(err)
				}
			})
			sleeper.run()
			testkit.Receive(t, frozen)
			successor.run()
			extendAndAwaitCut()
			extendAndAwaitCut()

			// With the successor gone, the next cut shows that the sleeper has finished what it had begun.
			successor.stop()
			testkit.Check(t, sleeper.cmd.Process.Signal(syscall.SIGCONT))
			extendAndAwaitCut()

			sleeper.kill()
			broker.kill()
			broker = start(t, config)
			book.check(connect(t, broker.url), broker)
			broker.kill()
			book.wantAllToRun(t, config.Dir)
		})
	}
}
