package subscription_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/subscription"
)

func TestAKeysEventsKeepTheirOrderThroughFailuresAndRestarts(t *testing.T) {
	t.Parallel()
	const keys, each = 12, 15
	var tries, budget atomic.Int64
	r := newReceiver(t, func(request, http.Header) int {
		if tries.Add(1)%3 == 0 || budget.Add(-1) < 0 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	js := newBroker(t)
	start := func() (process, func()) {
		p := open(t, js, 2)
		p.add(subscription.Config{Name: "crm", Webhook: r.url})
		return p, p.run()
	}
	first, stopFirst := start()
	for n := range each {
		for key := range keys {
			first.schedule(strconv.Itoa(key), scheduler.ID(strconv.Itoa(n)), scheduler.Mode(action.ModeAdd))
		}
	}
	// Each process stops while the receiver is down, with some keys ahead of others.
	budget.Store(50)
	r.await(t, 50)
	stopFirst()
	_, stopSecond := start()
	last, _ := start()
	budget.Store(70)
	r.await(t, 120)
	stopSecond()
	budget.Store(1 << 40)
	last.awaitSent()

	next, ids := map[string]int{}, map[string]string{}
	for _, got := range r.all() {
		name := got.data.Key + "/" + got.data.Event.ActionID
		if id, repeat := ids[name]; repeat {
			if id != got.ID() {
				t.Errorf("%s came as %s and as %s", name, id, got.ID())
			}
			continue
		}
		if want := strconv.Itoa(next[got.data.Key]); got.data.Event.ActionID != want {
			t.Fatalf("%s came before action %s", name, want)
		}
		ids[name] = got.ID()
		next[got.data.Key]++
	}
	if len(ids) != keys*each {
		t.Errorf("%d events came, want %d", len(ids), keys*each)
	}
}

func TestKeysOfOneShardGoSideBySideUpToTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 4
	var underWay, most atomic.Int64
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	r := newReceiver(t, func(request, http.Header) int {
		defer underWay.Add(-1)
		switch now := underWay.Add(1); {
		case now > limit:
			most.Store(now)
		case now == limit:
			fill()
		}
		select {
		case <-full:
		case <-t.Context().Done():
		}
		return http.StatusOK
	})
	p := open(t, newBroker(t), 1)
	p.add(subscription.Config{Name: "crm", Webhook: r.url, Concurrency: limit})
	for key := range 100 {
		p.schedule(strconv.Itoa(key))
	}
	p.run()
	r.await(t, 100)
	if most.Load() != 0 {
		t.Errorf("%d requests were open at once", most.Load())
	}
}

func refuseBad(got request, _ http.Header) int {
	if got.String() == "bad TaskScheduled" {
		return http.StatusGone
	}
	return http.StatusOK
}

func TestARefusedEventHoldsOnlyItsKeyUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	js, r := newBroker(t), newReceiver(t, refuseBad)
	config := subscription.Config{Name: "crm", Webhook: r.url + "/hidden-path", Concurrency: 1}
	// The watcher does not run, so all that it knows comes from the broker.
	p, watcher := open(t, js, 1), open(t, js, 1)
	p.add(config)
	watcher.add(config)
	p.run()
	p.schedule("bad")
	p.cancel("bad")
	// These are more than are held in memory.
	var others []string
	for key := range 300 {
		p.schedule(strconv.Itoa(key))
		others = append(others, fmt.Sprint(key, " TaskScheduled"))
	}
	r.await(t, len(others))
	r.expect(t, others...)

	testkit.Eventually(t, "it is a trouble", func() bool { return watcher.troubles() != "" })
	stats, trouble := watcher.stats()[0], watcher.troubles()
	if stats.Unread != 302 || stats.Lag <= 0 || stats.Failing.Type != action.TaskScheduled {
		t.Errorf("the stats are %+v, with %+v", stats, stats.Failing)
	}
	if !strings.Contains(trouble, stats.Failing.ID) || !strings.Contains(trouble, "answered 410") ||
		strings.Contains(trouble, "hidden-path") {
		t.Errorf("the trouble is %q", trouble)
	}
	p.troubles()
	testkit.Check(t, p.Health(t.Context()))

	config.Skip = []string{stats.Failing.ID}
	p.reload(config)
	watcher.awaitSent()
	r.expect(t, append(others, "bad TaskCancelled")...)
	if stats := watcher.stats()[0]; stats.Failing != nil || stats.Lag != 0 || watcher.troubles() != "" {
		t.Errorf("afterwards the stats are %+v, and the trouble is %q", stats, watcher.troubles())
	}
}

func TestARefusedEventOutlastsARestart(t *testing.T) {
	t.Parallel()
	js, picky, mended := newBroker(t), newReceiver(t, refuseBad), newReceiver(t, nil)
	first := open(t, js, 1)
	first.add(subscription.Config{Name: "crm", Webhook: picky.url})
	stop := first.run()
	first.schedule("before")
	first.schedule("bad")
	first.schedule("after")
	picky.await(t, 2)
	testkit.Eventually(t, "the first is passed", func() bool { return first.stats()[0].Unread == 2 })
	stop()

	next := open(t, js, 1)
	next.add(subscription.Config{Name: "crm", Webhook: mended.url})
	next.run()
	next.awaitSent()
	mended.expect(t, "bad TaskScheduled", "after TaskScheduled")
}

func TestAnEventThatWaitsIsNotSentOnceItsKeyIsErased(t *testing.T) {
	t.Parallel()
	picky, mended := newReceiver(t, refuseBad), newReceiver(t, nil)
	p := open(t, newBroker(t), 1)
	p.add(subscription.Config{Name: "crm", Webhook: picky.url, MinBackoff: time.Hour})
	p.run()
	p.schedule("bad")
	testkit.Eventually(t, "it has failed", func() bool { return p.stats()[0].Failing != nil })
	testkit.Must(p.mail.Erase(t.Context(), "bad"))(t)
	p.reload(subscription.Config{Name: "crm", Webhook: mended.url})
	p.awaitSent()
	mended.expect(t, "bad TaskCancelled", "bad TimelineErased")
}

func TestAGapIsReportedAndTheRestIsSent(t *testing.T) {
	t.Parallel()
	const retention = time.Hour
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Retention: retention, Shards: 1}})
	r := newReceiver(t, nil)
	config := subscription.Config{Name: "crm", Webhook: r.url}
	open(t, env.JetStream(), 1).add(config)
	p := wrap(t, env.Scheduler())
	for key := range 20 {
		p.schedule(strconv.Itoa(key))
		p.cancel(strconv.Itoa(key))
	}
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	env.Advance(48 * retention)
	awaitCut()
	p.schedule("later")

	p.add(config)
	p.awaitSent()
	if !slices.ContainsFunc(r.all(), func(got request) bool { return got.data.Key == "later" }) {
		t.Error("the event after the gap did not come")
	}
	if stats := p.stats()[0]; !stats.GapAt.Equal(env.Now()) || !strings.Contains(p.troubles(), "may lack events") {
		t.Errorf("the stats are %+v, and the trouble is %q", stats, p.troubles())
	}
	env.Advance(2 * time.Hour)
	if p.troubles() != "" || p.stats()[0].GapAt.IsZero() {
		t.Errorf("later the stats are %+v, and the trouble is %q", p.stats(), p.troubles())
	}
}

func TestAReceiverThatIsDownHasOnlySoManyEventsHeldForIt(t *testing.T) {
	t.Parallel()
	const keys, held = 300, 256
	var mu sync.Mutex
	tries, again := map[string]int{}, 0
	r := newReceiver(t, func(got request, _ http.Header) int {
		mu.Lock()
		defer mu.Unlock()
		if again >= held {
			return http.StatusOK
		}
		tries[got.data.Key]++
		if tries[got.data.Key] == 2 {
			again++
		}
		return http.StatusBadGateway
	})
	p := open(t, newBroker(t), 1)
	p.add(subscription.Config{Name: "crm", Webhook: r.url})
	for key := range keys {
		p.schedule(strconv.Itoa(key))
	}
	p.run()
	r.await(t, keys)
	if len(tries) != held {
		t.Errorf("%d events were tried while it was down, want %d", len(tries), held)
	}
}
