package crash

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var (
	logMegabytes = flag.Int("log-mb", 1000, "the size of the log that the benchmarks cut, or erase from")
	farActions   = flag.Int("far", 1_000_000, "how many actions wait for a year in BenchmarkCopying")
	rate         = flag.Int("rate", 1000, "the actions a second of BenchmarkSteadyLoad")
	loadTime     = flag.Duration("load", 2*time.Minute, "how long BenchmarkSteadyLoad lasts")
	sampleTime   = flag.Duration("sample", 10*time.Second, "how long a writer is timed alone, and beside erases")
)

// awaitMostCut waits for all but the last 2% of a log, which need not pay, and returns the share that is cut.
func awaitMostCut(b *testing.B, c *client, end uint64, look func()) (share float64) {
	b.Helper()
	await(b, "the log is cut", func() bool {
		look()
		share = min(1, float64(c.stream(logStream).FirstSeq-1)/float64(end))
		return share >= 0.98
	})
	return share
}

// BenchmarkCut times the cleaner on a log of which 1% still waits, with a writer beside it.
func BenchmarkCut(b *testing.B) {
	dir, batches := fill(b, *logMegabytes)
	l := openLab(b, dir, embedded.SyncAlways, 0)
	filled := l.stream(logStream)
	stop := testkit.Run(b, l.s.Run)
	alone := l.writeDuring("alone", func() { time.Sleep(*sampleTime) })
	stop()

	testkit.Check(b, l.s.SetRetention(b.Context(), time.Second))
	beside := l.writeDuring("beside", func() {
		began := time.Now()
		testkit.Run(b, l.s.Run)
		share := awaitMostCut(b, l.client, filled.LastSeq, func() {})
		took := time.Since(began)
		b.ReportMetric(share*float64(batches*(fillKeys-fillWaiting))/took.Seconds(), "keys/s")
		b.ReportMetric(share*float64(filled.Bytes)/megabyte/took.Seconds(), "MB/s")
	})
	reportWriter(b, alone, beside)
}

// BenchmarkMemory gives Run a process of its own, so that the heap has nothing of the broker's.
func BenchmarkMemory(b *testing.B) {
	for _, megabytes := range []int{*logMegabytes / 4, *logMegabytes} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			dir, _ := fill(b, megabytes)
			broker := start(b, nodeConfig{Dir: dir, Idle: true})
			c := connect(b, broker.url)
			testkit.Check(b, c.s.SetRetention(b.Context(), time.Second))
			cleaner := start(b, nodeConfig{URL: broker.url, Idle: true})
			heap := func() float64 { return float64(testkit.Receive(b, cleaner.send(order{Verb: "weigh"})).Heap) / megabyte }
			end, peak := c.end(), heap()
			b.ReportMetric(peak, "idle-heap-MB")
			cleaner.run()
			awaitMostCut(b, c, end, func() { peak = max(peak, heap()) })
			b.ReportMetric(peak, "peak-heap-MB")
		})
	}
}

// BenchmarkSteadyLoad reports the most that was stored in each quarter of a run. Every other action is cancelled, and the rest run.
func BenchmarkSteadyLoad(b *testing.B) {
	const step = 10 * time.Millisecond
	dir := b.TempDir()
	l := openLab(b, dir, embedded.SyncAlways, 5*time.Second)
	var settled atomic.Int64
	testkit.Check(b, l.kind.Handle(func(context.Context, *scheduler.Job[string]) error {
		settled.Add(1)
		return nil
	}, scheduler.Concurrency(256)))
	testkit.Run(b, l.s.Run)

	var stored, onDisk [4]float64
	pace := time.NewTicker(step)
	defer pace.Stop()
	began, sent := time.Now(), 0
	for elapsed := time.Duration(0); elapsed < *loadTime; elapsed = time.Since(began) {
		// What a slow step has left undone goes into the next.
		keys := keysOf(fmt.Sprint("load", sent), min(*rate, int(elapsed.Seconds()*float64(*rate))-sent))
		l.scheduleAll(keys, usualPayload, scheduler.After(5*time.Second))
		l.cancelAll(keys[len(keys)/2:])
		settled.Add(int64(len(keys) - len(keys)/2))
		sent += len(keys)

		quarter := 4 * elapsed / *loadTime
		stored[quarter] = max(stored[quarter], float64(testkit.Must(l.js.AccountInfo(b.Context()))(b).Store)/megabyte)
		onDisk[quarter] = max(onDisk[quarter], float64(bytesIn(b, dir))/megabyte)
		<-pace.C
	}
	b.ReportMetric(float64(sent)/time.Since(began).Seconds(), "actions/s")
	b.ReportMetric(float64(int64(sent)-settled.Load()), "unsettled-at-end")
	for quarter := range stored {
		b.ReportMetric(stored[quarter], fmt.Sprintf("stored-q%d-MB", quarter+1))
		b.ReportMetric(onDisk[quarter], fmt.Sprintf("disk-q%d-MB", quarter+1))
	}
}

// BenchmarkCopying writes garbage behind far actions, until it is three times their size and they have all been carried.
func BenchmarkCopying(b *testing.B) {
	dir := b.TempDir()
	l := openLab(b, dir, embedded.SyncInterval, 0)
	stop := testkit.Run(b, l.s.Run)
	for keys := range slices.Chunk(keysOf("far", *farActions), 20_000) {
		l.scheduleAll(keys, 0, scheduler.After(year))
	}
	stop()
	testkit.Check(b, l.broker.Close())

	l = openLab(b, dir, embedded.SyncAlways, 0)
	far := l.stream(logStream)
	var copied, written atomic.Int64
	conn := connect(b, l.broker.URL()).js.Conn()
	listener := testkit.Must(conn.Subscribe("unless.default.log.0.>", func(msg *nats.Msg) {
		// The broker adds about this much to each record that it stores.
		const overhead = 34
		size := int64(msg.Size() - len(msg.Reply) + overhead)
		if written.Add(size); !strings.Contains(msg.Subject, ".garbage.") {
			copied.Add(size)
		}
	}))(b)
	testkit.Check(b, listener.SetPendingLimits(-1, -1))
	testkit.Check(b, conn.Flush())

	garbage := *l.client
	garbage.kind = testkit.Must(scheduler.Define[string](l.s, "garbage"))(b)
	testkit.Check(b, l.s.SetRetention(b.Context(), 5*time.Second))
	stop = testkit.Run(b, l.s.Run)
	var peak uint64
	look := func() (first uint64) {
		state := l.stream(logStream)
		peak = max(peak, state.Bytes)
		return state.FirstSeq
	}
	for batch := 0; written.Load()-copied.Load() < 3*int64(far.Bytes); batch++ {
		garbage.litter(fmt.Sprint("litter", batch), 200, 10_000)
		look()
	}
	await(b, "the far actions are carried", func() bool { return look() > far.LastSeq })
	// Carries whose cut is still to come would count as copied with nothing freed.
	for before := uint64(0); before != look(); time.Sleep(*sampleTime) {
		before = look()
	}
	stop()
	testkit.Check(b, conn.Flush())

	freed := written.Load() - copied.Load() - (int64(l.stream(logStream).Bytes) - int64(far.Bytes))
	b.ReportMetric(float64(far.Bytes)/megabyte, "far-MB")
	b.ReportMetric(float64(peak)/megabyte, "peak-MB")
	b.ReportMetric(float64(copied.Load())/megabyte, "copied-MB")
	b.ReportMetric(float64(freed)/megabyte, "freed-MB")
	b.ReportMetric(float64(copied.Load())/float64(freed), "copied/freed")
}

// BenchmarkErase erases keys of two records from all over the log, with a writer beside it.
func BenchmarkErase(b *testing.B) {
	dir, batches := fill(b, *logMegabytes)
	victims := rand.New(rand.NewPCG(*seed, 0)).Perm(batches * fillKeys)
	for _, pace := range []struct {
		name  string
		pause time.Duration
	}{{"one-a-second", time.Second}, {"back-to-back", 0}} {
		b.Run(pace.name, func(b *testing.B) {
			l := openLab(b, dir, embedded.SyncAlways, 0)
			testkit.Run(b, l.s.Run)
			alone := l.writeDuring(pace.name+"-alone", func() { time.Sleep(*sampleTime) })
			var erases latencies
			beside := l.writeDuring(pace.name+"-beside", func() {
				for end := time.Now().Add(*sampleTime); time.Now().Before(end) && len(victims) > 0; victims = victims[1:] {
					key, began := fmt.Sprintf("fill%d-%d", victims[0]/fillKeys, victims[0]%fillKeys), time.Now()
					if got := testkit.Must(l.kind.Erase(b.Context(), key))(b).Outcome; got != action.Erased {
						b.Fatalf("erase %s: %s", key, got)
					}
					erases = append(erases, time.Since(began))
					time.Sleep(pace.pause - time.Since(began))
				}
			})
			b.ReportMetric(float64(len(erases))/sampleTime.Seconds(), "erases/s")
			b.ReportMetric(erases.milliseconds(0.5), "erase-p50-ms")
			reportWriter(b, alone, beside)
		})
	}
}
