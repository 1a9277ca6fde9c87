//go:build fault

package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	// placesBroker holds a broker's URL, and makes the test of the limits one of its own workers.
	placesBroker = "UNLESS_TEST_PLACES_BROKER"
	// With so many slots, two workers cannot fill a kind's places, and three could exceed them.
	slotsPerWorker = 4
)

var placesConfig = scheduler.Config{Lease: 3 * time.Second}

// limitedKinds has each kind's limits, of which 0 is none, and how many handlers run when its places are full.
var limitedKinds = map[string]struct {
	tenants                []string
	fleet, perTenant, full int
}{
	"fleet":  {[]string{""}, 9, 0, 9},
	"tenant": {[]string{"a", ""}, 0, 5, 10},
	"both":   {[]string{"a", "b", "c"}, 9, 4, 9},
}

// span is one call of a handler. A worker prints it as it begins, and again as it ends.
type span struct {
	Number       int64
	Kind, Tenant string
	Began, Ended time.Time
	LostLease    bool
}

// serveLimitedKinds is a worker. Its handlers do not return between the lines "hold" and "release" on its input.
func serveLimitedKinds(t *testing.T, url string) {
	s := testkit.Scheduler(t, connect(t, url), placesConfig)
	var held sync.RWMutex
	var calls atomic.Int64
	say := func(call span) { fmt.Printf("span %s\n", testkit.Must(json.Marshal(call))(t)) }
	for name, limits := range limitedKinds {
		options := []scheduler.HandleOption{scheduler.Concurrency(slotsPerWorker), scheduler.Timeout(0)}
		if limits.fleet > 0 {
			options = append(options, scheduler.FleetConcurrency(limits.fleet))
		}
		if limits.perTenant > 0 {
			options = append(options, scheduler.TenantConcurrency(limits.perTenant))
		}
		testkit.Check(t, testkit.Must(scheduler.Define[string](s, name))(t).Handle(func(ctx context.Context, job *scheduler.Job[string]) error {
			call := span{Number: calls.Add(1), Kind: name, Tenant: job.Tenant, Began: time.Now()}
			say(call)
			time.Sleep(50*time.Millisecond + rand.N(100*time.Millisecond))
			held.RLock()
			defer held.RUnlock()
			call.Ended, call.LostLease = time.Now(), errors.Is(context.Cause(ctx), scheduler.ErrLeaseLost)
			say(call)
			return nil
		}, options...))
	}
	testkit.Run(t, s.Run)
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		if orders.Text() == "hold" {
			held.Lock()
			fmt.Println("holding")
		} else {
			held.Unlock()
		}
	}
	os.Exit(1) // The test has died without killing its workers.
}

// placesWorker is such a process, as the test sees it.
type placesWorker struct {
	orders  io.Writer
	holding chan struct{}
	kill    func()

	mu    sync.Mutex
	spans map[int64]span
}

func startPlacesWorker(t *testing.T, url string) *placesWorker {
	cmd := exec.Command(testkit.Must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), placesBroker+"="+url), t.Output()
	w := &placesWorker{orders: testkit.Must(cmd.StdinPipe())(t), holding: make(chan struct{}, 1), spans: map[int64]span{}}
	lines := bufio.NewScanner(testkit.Must(cmd.StdoutPipe())(t))
	testkit.Check(t, cmd.Start())
	var listening sync.WaitGroup
	listening.Go(func() {
		for lines.Scan() {
			var call span
			if text, ok := strings.CutPrefix(lines.Text(), "span "); ok && json.Unmarshal([]byte(text), &call) == nil {
				w.mu.Lock()
				w.spans[call.Number] = call
				w.mu.Unlock()
			} else if text == "holding" {
				w.holding <- struct{}{}
			} else {
				t.Log("worker:", text)
			}
		}
	})
	w.kill = sync.OnceFunc(func() {
		killed := time.Now()
		_ = cmd.Process.Kill() // It fails only if the process has ended.
		listening.Wait()
		_ = cmd.Wait() // It reports the kill.
		for number, call := range w.spans {
			if call.Ended.IsZero() {
				call.Ended = killed
				w.spans[number] = call
			}
		}
	})
	t.Cleanup(w.kill)
	return w
}

func spansOf(workers []*placesWorker) (all []span) {
	for _, w := range workers {
		w.mu.Lock()
		all = slices.AppendSeq(all, maps.Values(w.spans))
		w.mu.Unlock()
	}
	return all
}

// mostAtOnce returns the largest number of the chosen spans that overlap. One that lost its lease is outside the promise.
func mostAtOnce(spans []span, chosen func(span) bool) (most int) {
	spans = slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.LostLease || !chosen(s) })
	slices.SortFunc(spans, func(a, b span) int { return a.Began.Compare(b.Began) })
	var open []span
	for _, next := range spans {
		open = append(slices.DeleteFunc(open, func(s span) bool { return !s.Ended.After(next.Began) }), next)
		most = max(most, len(open))
	}
	return most
}

// Each of the first three workers is killed while it holds places of every kind, so the dispatcher dies too.
func TestThreeProcessesKeepToTheConcurrencyLimitsThroughKills(t *testing.T) {
	if url := os.Getenv(placesBroker); url != "" {
		serveLimitedKinds(t, url)
	}
	url := startNode(t, &server.Options{JetStream: true}).ClientURL()
	client := testkit.Scheduler(t, connect(t, url), placesConfig)
	for name, limits := range limitedKinds {
		items := make([]scheduler.Item[string], 3000)
		for i := range items {
			items[i] = scheduler.Item[string]{Key: fmt.Sprint(i), When: scheduler.After(0)}
			if tenant := limits.tenants[i*len(limits.tenants)/len(items)]; tenant != "" {
				items[i].Options = []scheduler.ScheduleOption{scheduler.Tenant(tenant)}
			}
		}
		testkit.Must(testkit.Must(scheduler.Define[string](client, name))(t).ScheduleMany(t.Context(), items))(t)
	}

	// The last three are the ones that are alive.
	workers := []*placesWorker{startPlacesWorker(t, url), startPlacesWorker(t, url), startPlacesWorker(t, url)}
	awaitEachKind := func(what string, counts func(span) bool, least func(full int) int) {
		t.Helper()
		for name, limits := range limitedKinds {
			testkit.Eventually(t, fmt.Sprintf("%s of the kind %s, after %d kills", what, name, len(workers)-3), func() bool {
				others := func(s span) bool { return s.Kind != name || !counts(s) }
				return len(slices.DeleteFunc(spansOf(workers[len(workers)-3:]), others)) >= least(limits.full)
			})
		}
	}
	for victim := 0; ; victim++ {
		began := time.Now()
		awaitEachKind("places change hands", func(s span) bool { return s.Began.After(began) }, func(full int) int { return 5 * full })
		for _, w := range workers[victim:] {
			testkit.Must(fmt.Fprintln(w.orders, "hold"))(t)
			testkit.Receive(t, w.holding)
		}
		awaitEachKind("living workers fill every place", func(s span) bool { return s.Ended.IsZero() }, func(full int) int { return full })
		t.Logf("after %d kills, every place was in use within %s", victim, time.Since(began).Round(time.Millisecond))
		if victim == 3 {
			break
		}
		workers[victim].kill()
		for _, w := range workers[victim+1:] {
			testkit.Must(fmt.Fprintln(w.orders, "release"))(t)
		}
		workers = append(workers, startPlacesWorker(t, url))
	}
	for _, w := range workers {
		w.kill()
	}

	spans := spansOf(workers)
	for name, limits := range limitedKinds {
		if most := mostAtOnce(spans, func(s span) bool { return s.Kind == name }); most != limits.full {
			t.Errorf("at most %d handlers of the kind %s ran at once, want %d", most, name, limits.full)
		}
		for _, tenant := range limits.tenants {
			if most := mostAtOnce(spans, func(s span) bool { return s.Kind == name && s.Tenant == tenant }); limits.perTenant > 0 && most > limits.perTenant {
				t.Errorf("%d handlers of the kind %s ran at once for the tenant %q, whose limit is %d", most, name, tenant, limits.perTenant)
			}
		}
	}
}
