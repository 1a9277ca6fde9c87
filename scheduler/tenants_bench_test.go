package scheduler_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var (
	backlogSize = flag.Int("backlog", 1_000_000, "how many actions are overdue in BenchmarkBehindABacklog")
	quietSample = flag.Int("quiet", 100, "how many actions of the quiet tenant BenchmarkBehindABacklog times in each part")
	drainSize   = flag.Int("drain", 20_000, "how many actions BenchmarkFairDrain runs, with tenants and without")
	tenantCount = flag.Int("tenants", 100_000, "how many actions, and at most how many tenants, BenchmarkTenantHeap has")
)

// tenantRig is a scheduler with the kind "k".
type tenantRig struct {
	b    *testing.B
	js   jetstream.JetStream
	s    *scheduler.Scheduler
	kind *scheduler.Kind[string]
}

func newTenantRig(b *testing.B, js jetstream.JetStream) tenantRig {
	if b.N > 1 {
		b.Fatal("run this with -benchtime 1x")
	}
	b.ReportMetric(0, "ns/op")
	s := testkit.Scheduler(b, js, scheduler.Config{})
	return tenantRig{b: b, js: js, s: s, kind: testkit.Must(scheduler.Define[string](s, "k"))(b)}
}

// loadOverdue schedules actions that are due at once, the first being the oldest.
func (r tenantRig) loadOverdue(count int, labels func(i int) []scheduler.ScheduleOption) {
	const batch = 20_000
	for from := 0; from < count; from += batch {
		items := make([]scheduler.Item[string], min(batch, count-from))
		for i := range items {
			items[i] = scheduler.Item[string]{Key: strconv.Itoa(from + i), When: scheduler.After(0), Options: labels(from + i)}
		}
		testkit.Must(r.kind.ScheduleMany(r.b.Context(), items))(r.b)
	}
}

// awaitSetUp is for work that may take minutes.
func awaitSetUp(b *testing.B, what string, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(15 * time.Minute):
		b.Fatal("gave up waiting until " + what)
	}
}

// awaitTimekeepers returns when new actions of another kind have run, and so every shard has been read to its end.
func (r tenantRig) awaitTimekeepers() {
	const markers = 256
	kind := testkit.Must(scheduler.Define[string](r.s, "marker"))(r.b)
	var ran atomic.Int64
	done := make(chan struct{})
	testkit.Check(r.b, kind.Handle(func(context.Context, *job) error {
		if ran.Add(1) == markers {
			close(done)
		}
		return nil
	}))
	items := make([]scheduler.Item[string], markers)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: strconv.Itoa(i), When: scheduler.After(0)}
	}
	testkit.Must(kind.ScheduleMany(r.b.Context(), items))(r.b)
	awaitSetUp(r.b, "the timekeepers have read the log", done)
}

// drain handles so many actions, and returns how long that took. It tells each the number of its start, from 1.
func (r tenantRig) drain(count int, started func(nth int, j *job), options ...scheduler.HandleOption) time.Duration {
	var ran, ended atomic.Int64
	done, began := make(chan struct{}), time.Now()
	testkit.Check(r.b, r.kind.Handle(func(_ context.Context, j *job) error {
		if started(int(ran.Add(1)), j); ended.Add(1) == int64(count) {
			close(done)
		}
		return nil
	}, options...))
	awaitSetUp(r.b, "the actions have run", done)
	return time.Since(began)
}

func quantileMillis(sample []time.Duration, quantile float64) float64 {
	slices.Sort(sample)
	return sample[int(quantile*float64(len(sample)-1))].Seconds() * 1000
}

// quietLateness runs the loud tenant's backlog, and times the actions of a quiet one, which fall due a gap apart.
// It fails unless the backlog, of which left is the count, is worked on throughout and outlasts them.
func (r tenantRig) quietLateness(name string, gap time.Duration, left *atomic.Int64, options ...scheduler.HandleOption) []time.Duration {
	late, busy := make(chan time.Duration, *quietSample), make(chan struct{})
	isBusy := sync.OnceFunc(func() { close(busy) })
	testkit.Check(r.b, r.kind.Handle(func(_ context.Context, j *job) error {
		if j.Tenant == name {
			late <- time.Since(j.DueAt)
		} else if left.Add(-1); j.Attempt == 1 {
			isBusy()
		}
		return nil
	}, options...))
	testkit.Receive(r.b, busy)

	items, start := make([]scheduler.Item[string], *quietSample), time.Now().Add(500*time.Millisecond)
	for i := range items {
		items[i] = scheduler.Item[string]{
			Key: fmt.Sprint(name, i), When: scheduler.At(start.Add(time.Duration(i) * gap)), Options: []scheduler.ScheduleOption{scheduler.Tenant(name)},
		}
	}
	testkit.Must(r.kind.ScheduleMany(r.b.Context(), items))(r.b)
	before, sample := left.Load(), make([]time.Duration, len(items))
	for i := range sample {
		sample[i] = testkit.Receive(r.b, late)
	}
	if after := left.Load(); after <= 0 || after == before {
		r.b.Fatalf("the backlog went from %d to %d, so the quiet tenant had no rival", before, after)
	}
	r.b.ReportMetric(float64(before-left.Load())/time.Since(start.Add(-500*time.Millisecond)).Seconds(), name+"-loud/s")
	return sample
}

// BenchmarkBehindABacklog loads -backlog overdue actions of one tenant, with a tag for each ten. Beside them it times
// the cancel of a tag, and then a quiet tenant's lateness: under a rate limit, and with a handler that does nothing.
func BenchmarkBehindABacklog(b *testing.B) {
	const perTag, cancels, turn = 10, 20, 20 * time.Millisecond
	if *backlogSize < 10*perTag*cancels {
		b.Fatalf("-backlog must be at least %d", 10*perTag*cancels)
	}
	r := newTenantRig(b, testkit.Broker(b, embedded.Config{}).JetStream())
	stop, began := testkit.Run(b, r.s.Run), time.Now()
	tagOf := func(i int) string { return "patient:" + strconv.Itoa(i/perTag) }
	r.loadOverdue(*backlogSize, func(i int) []scheduler.ScheduleOption {
		return []scheduler.ScheduleOption{scheduler.Tenant("loud"), scheduler.Tags(tagOf(i))}
	})
	r.awaitTimekeepers()
	b.ReportMetric(time.Since(began).Seconds(), "set-up-s")

	took := make([]time.Duration, cancels)
	for i := range took {
		began := time.Now()
		// It takes force to cancel what is overdue.
		operation := testkit.Must(r.s.CancelAll(b.Context(), scheduler.Selector{Tag: tagOf(i * *backlogSize / cancels)}, scheduler.Force()))(b)
		operation = testkit.Must(r.s.AwaitOperation(b.Context(), operation.ID))(b)
		if took[i] = time.Since(began); operation.Outcomes[action.Cancelled] != perTag {
			b.Fatalf("a tag of %d actions has the outcomes %v", perTag, operation.Outcomes)
		}
	}
	b.ReportMetric(quantileMillis(took, 0.5), "cancel-p50-ms")
	b.ReportMetric(quantileMillis(took, 1), "cancel-max-ms")

	var left atomic.Int64
	left.Store(int64(*backlogSize - cancels*perTag))
	// The gap is no multiple of the turn, so the quiet actions fall due in every part of one.
	limited := r.quietLateness("limited", 3*turn+turn/7, &left, scheduler.Rate(1, turn))
	stop()

	// A process sets a kind's handler only once.
	r = newTenantRig(b, r.js)
	testkit.Run(b, r.s.Run)
	r.awaitTimekeepers()
	free := r.quietLateness("free", turn, &left)
	b.ReportMetric(quantileMillis(free, 0.5), "free-p50-ms")
	b.ReportMetric(quantileMillis(free, 0.99), "free-p99-ms")
	b.ReportMetric(quantileMillis(limited, 0.99), "limited-p99-ms")
	b.ReportMetric(quantileMillis(limited, 0.99)/float64(turn.Milliseconds()), "limited-p99-turns")
}

// BenchmarkFairDrain runs -drain overdue actions with no tenant, and as many of ten tenants, each of whose actions are
// all older than the next one's. The tenants' shares are counted over the first half of the starts, while all are still busy.
func BenchmarkFairDrain(b *testing.B) {
	const tenants = 10
	drain := func(labels func(int) []scheduler.ScheduleOption, started func(int, *job)) (perSecond float64) {
		r := newTenantRig(b, testkit.Broker(b, embedded.Config{}).JetStream())
		defer testkit.Run(b, r.s.Run)()
		r.loadOverdue(*drainSize, labels)
		r.awaitTimekeepers()
		return float64(*drainSize) / r.drain(*drainSize, started, scheduler.Concurrency(256)).Seconds()
	}
	plain := drain(func(int) []scheduler.ScheduleOption { return nil }, func(int, *job) {})
	var mu sync.Mutex
	shares := make([]int, tenants)
	fair := drain(func(i int) []scheduler.ScheduleOption {
		return []scheduler.ScheduleOption{scheduler.Tenant(strconv.Itoa(i * tenants / *drainSize))}
	}, func(nth int, j *job) {
		mu.Lock()
		defer mu.Unlock()
		if nth <= *drainSize/2 {
			shares[j.Tenant[0]-'0']++
		}
	})
	b.ReportMetric(plain, "plain/s")
	b.ReportMetric(fair, "fair/s")
	b.ReportMetric(fair/plain, "fair/plain")
	b.ReportMetric(float64(slices.Max(shares))/float64(slices.Min(shares)), "most/least-share")
}

// weighedBroker holds a broker's URL, and makes BenchmarkTenantHeap the worker that is weighed.
const weighedBroker = "UNLESS_TEST_WEIGHED_BROKER"

// BenchmarkTenantHeap compares the live heap of a worker that runs -tenants actions of 100 tenants with that of one whose
// actions each have their own. The worker is a process apart from the broker, and is weighed after each tenth of the actions.
func BenchmarkTenantHeap(b *testing.B) {
	if url := os.Getenv(weighedBroker); url != "" {
		runWeighed(b, url)
		return
	}
	weigh := func(name string, tenants int) (megabytes float64) {
		broker := testkit.Broker(b, embedded.Config{Listen: "127.0.0.1:0"})
		newTenantRig(b, broker.JetStream()).loadOverdue(*tenantCount, func(i int) []scheduler.ScheduleOption {
			return []scheduler.ScheduleOption{scheduler.Tenant("clinic-" + strconv.Itoa(i%tenants))}
		})
		worker := exec.CommandContext(b.Context(), testkit.Must(os.Executable())(b),
			"-test.run=^$", "-test.bench=^BenchmarkTenantHeap$", "-test.benchtime=1x", "-tenants", strconv.Itoa(*tenantCount))
		worker.Env = append(os.Environ(), weighedBroker+"="+broker.URL())
		printed, err := worker.CombinedOutput()
		_, figures, _ := strings.Cut(string(printed), "weighed:")
		var perSecond float64
		if _, scanErr := fmt.Sscan(figures, &megabytes, &perSecond); err != nil || scanErr != nil {
			b.Fatalf("the worker failed: %v, %v\n%s", err, scanErr, printed)
		}
		b.ReportMetric(megabytes, name+"-MB")
		b.ReportMetric(perSecond, name+"-runs/s")
		return megabytes
	}
	few := weigh("few", 100)
	b.ReportMetric(weigh("many", *tenantCount)/few, "many/few-heap")
}

// runWeighed prints its largest live heap in megabytes, and its runs a second.
func runWeighed(b *testing.B, url string) {
	conn := testkit.Must(nats.Connect(url))(b)
	defer conn.Close()
	r := newTenantRig(b, testkit.Must(jetstream.New(conn))(b))
	defer testkit.Run(b, r.s.Run)()
	r.awaitTimekeepers()
	var mu sync.Mutex
	var largest uint64
	// The limits hardly bind. They are set so that what they keep for each tenant is weighed too.
	took := r.drain(*tenantCount, func(nth int, _ *job) {
		if nth%max(*tenantCount/10, 1) != 0 {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		largest = max(largest, stats.HeapAlloc)
	}, scheduler.Concurrency(256), scheduler.TenantConcurrency(16), scheduler.TenantRate(1000, time.Second))
	fmt.Println("weighed:", float64(largest)/1e6, float64(*tenantCount)/took.Seconds())
}
