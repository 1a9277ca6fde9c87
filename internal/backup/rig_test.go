package backup_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type job = scheduler.Job[[]byte]

// place is one process on a broker, with one kind.
type place struct {
	*scheduler.Scheduler
	t    *testing.T
	js   jetstream.JetStream
	kind *scheduler.Kind[[]byte]
}

func newBroker(t *testing.T) jetstream.JetStream {
	return testkit.Broker(t, embedded.Config{Sync: embedded.SyncAlways}).JetStream()
}

func open(t *testing.T, js jetstream.JetStream, config scheduler.Config) *place {
	t.Helper()
	s := testkit.Scheduler(t, js, config)
	return &place{Scheduler: s, t: t, js: js, kind: testkit.Must(scheduler.Define[[]byte](s, "k"))(t)}
}

func newPlace(t *testing.T) *place { return open(t, newBroker(t), scheduler.Config{Shards: 3}) }

func restore(t *testing.T, js jetstream.JetStream, file string) (scheduler.BackupInfo, error) {
	return scheduler.Restore(t.Context(), js, file, scheduler.Config{Logger: testkit.Logger(t)})
}

func restored(t *testing.T, js jetstream.JetStream, file string) *place {
	t.Helper()
	testkit.Must(restore(t, js, file))(t)
	return open(t, js, scheduler.Config{})
}

func (p *place) backUp(options scheduler.BackupOptions) (file string, info scheduler.BackupInfo) {
	p.t.Helper()
	file = filepath.Join(p.t.TempDir(), "backup")
	return file, testkit.Must(p.Backup(p.t.Context(), file, options))(p.t)
}

func (p *place) schedule(key string, after time.Duration, options ...scheduler.ScheduleOption) {
	p.t.Helper()
	testkit.Must(p.kind.Schedule(p.t.Context(), key, []byte(key), scheduler.After(after), options...))(p.t)
}

// fill schedules far actions whose payloads do not compress.
func (p *place) fill(count, payloadBytes int) {
	p.t.Helper()
	random := rand.NewChaCha8([32]byte{})
	items := make([]scheduler.Item[[]byte], count)
	for i := range items {
		items[i] = scheduler.Item[[]byte]{Key: fmt.Sprint("far-", i), Payload: make([]byte, payloadBytes), When: scheduler.After(time.Hour)}
		_, _ = random.Read(items[i].Payload)
	}
	testkit.Must(p.kind.ScheduleMany(p.t.Context(), items))(p.t)
}

func (p *place) run(handler scheduler.Handler[[]byte]) (stop func()) {
	testkit.Check(p.t, p.kind.Handle(handler))
	return testkit.Run(p.t, p.Run)
}

// tally counts the runs of each key.
type tally struct {
	mu   sync.Mutex
	runs map[string]int
}

func newTally() *tally { return &tally{runs: map[string]int{}} }

func (c *tally) handle(_ context.Context, j *job) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs[j.Key]++
	return nil
}

func (c *tally) of(key string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.runs[key]
}

// writerFunc lets a test act in the middle of a backup.
type writerFunc func([]byte) error

func (w writerFunc) Write(data []byte) (int, error) { return len(data), w(data) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s is %+v, not %+v", what, got, want)
	}
}

func says(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("%q is missing from: %v", text, err)
		}
	}
}

func streamNames(t *testing.T, js jetstream.JetStream) (names []string) {
	listing := js.StreamNames(t.Context())
	for name := range listing.Name() {
		names = append(names, name)
	}
	testkit.Check(t, listing.Err())
	return names
}
