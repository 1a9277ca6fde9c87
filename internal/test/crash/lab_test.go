package crash

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	megabyte = 1e6
	// With its state, a key's schedule and cancel then take about 1.5 KB.
	usualPayload = 600
	// lookEvery is how often a benchmark looks at what gives no signal.
	lookEvery = 50 * time.Millisecond
)

// lab is a namespace of one shard on an embedded broker, in the benchmark's own process.
type lab struct {
	*client
	broker *embedded.Broker
}

// openLab is for benchmarks that measure one long run, and report it by their own metrics.
func openLab(b *testing.B, dir string, sync embedded.Sync, retention time.Duration) *lab {
	b.Helper()
	if b.N > 1 {
		b.Fatal("run this with -benchtime 1x")
	}
	b.ReportMetric(0, "ns/op")
	broker := testkit.Broker(b, embedded.Config{Dir: dir, Sync: sync, Listen: "127.0.0.1:0"})
	s := testkit.Scheduler(b, broker.JetStream(), scheduler.Config{Shards: 1, Retention: retention})
	return &lab{newClient(b, broker.JetStream(), s), broker}
}

const (
	fillKeys    = 2000
	fillWaiting = fillKeys / 100
)

// fill makes a folder whose log has so many bytes. Of each batch of keys, 1% wait and the
// rest are cancelled. The timekeeper runs meanwhile, so that it has no backlog afterwards.
func fill(b *testing.B, megabytes int) (dir string, batches int) {
	b.Helper()
	dir = b.TempDir()
	l := openLab(b, dir, embedded.SyncInterval, 0)
	stop := testkit.Run(b, l.s.Run)
	for ; l.stream(logStream).Bytes < uint64(megabytes)*megabyte; batches++ {
		keys := keysOf(fmt.Sprint("fill", batches), fillKeys)
		l.scheduleAll(keys, usualPayload, scheduler.After(year))
		l.cancelAll(keys[fillWaiting:])
	}
	stop()
	testkit.Check(b, l.broker.Close())
	return dir, batches
}

// await is like testkit.Eventually, for work that takes minutes and should not be disturbed.
func await(b *testing.B, what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(15 * time.Minute); !holds(); time.Sleep(lookEvery) {
		if time.Now().After(deadline) {
			b.Fatal("gave up waiting until " + what)
		}
	}
}

type latencies []time.Duration

func (l latencies) milliseconds(quantile float64) float64 {
	slices.Sort(l)
	return l[int(quantile*float64(len(l)-1))].Seconds() * 1000
}

// writeDuring schedules a new key every 5 ms while the work goes on. Each write has its own
// goroutine, so a stall counts against every write that it holds up, and not just one.
func (c *client) writeDuring(name string, work func()) (took latencies) {
	var mu sync.Mutex
	var writes sync.WaitGroup
	writing, stop := context.WithCancel(c.t.Context())
	defer writes.Wait()
	defer stop()
	writes.Go(func() {
		pace := time.NewTicker(5 * time.Millisecond)
		defer pace.Stop()
		for n := 0; writing.Err() == nil; n++ {
			writes.Go(func() {
				began := time.Now()
				if _, err := c.kind.Schedule(c.t.Context(), fmt.Sprint(name, n), payloadOf(name, usualPayload), scheduler.After(year)); err != nil {
					c.t.Error(err)
				}
				mu.Lock()
				defer mu.Unlock()
				took = append(took, time.Since(began))
			})
			<-pace.C
		}
	})
	work()
	return // The deferred wait completes took.
}

func reportWriter(b *testing.B, alone, beside latencies) {
	for name, quantile := range map[string]float64{"p50": 0.5, "p99": 0.99} {
		b.ReportMetric(alone.milliseconds(quantile), "alone-"+name+"-ms")
		b.ReportMetric(beside.milliseconds(quantile), "beside-"+name+"-ms")
		b.ReportMetric(beside.milliseconds(quantile)/alone.milliseconds(quantile), name+"-ratio")
	}
}
