package projections_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const retention = time.Hour

func newEnv(t *testing.T) *schedulertest.Env {
	return schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Retention: retention}})
}

func define(t *testing.T, s *scheduler.Scheduler, name string) *scheduler.Kind[int] {
	return testkit.Must(scheduler.Define[int](s, name))(t)
}

func succeed(context.Context, *scheduler.Job[int]) error { return nil }

// scheduleKeys schedules the keys prefix0, prefix1 and so on, each with its number as the payload.
func scheduleKeys(t *testing.T, kind *scheduler.Kind[int], prefix string, n int, after time.Duration) {
	t.Helper()
	items := make([]scheduler.Item[int], n)
	for i := range items {
		items[i] = scheduler.Item[int]{Key: prefix + strconv.Itoa(i), Payload: i, When: scheduler.After(after)}
	}
	testkit.Must(kind.ScheduleMany(t.Context(), items))(t)
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// site is a broker on real time that can be restarted, and restored from a backup.
type site struct {
	*scheduler.Scheduler
	t      *testing.T
	dir    string
	broker *embedded.Broker
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.open()
	t.Cleanup(func() { testkit.Check(t, s.broker.Close()) })
	return s
}

func (s *site) open() {
	config := embedded.Config{Dir: s.dir, Sync: embedded.SyncInterval, Logger: testkit.Logger(s.t)}
	s.broker = testkit.Must(embedded.Start(s.t.Context(), config))(s.t)
	s.Scheduler = testkit.Scheduler(s.t, s.broker.JetStream(), scheduler.Config{Shards: 1})
}

func (s *site) whileStopped(do func()) {
	testkit.Check(s.t, s.broker.Close())
	do()
	s.open()
}

// backUpLog returns what puts the log, and nothing else, back as it is now.
func (s *site) backUpLog() (restore func()) {
	backup := s.t.TempDir()
	log := filepath.Join(s.dir, "jetstream", "$G", "streams", "UNLESS_default_LOG_0")
	s.whileStopped(func() { testkit.Check(s.t, os.CopyFS(backup, os.DirFS(log))) })
	return func() {
		s.whileStopped(func() {
			testkit.Check(s.t, os.RemoveAll(log))
			testkit.Check(s.t, os.CopyFS(log, os.DirFS(backup)))
		})
	}
}
