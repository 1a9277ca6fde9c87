package listen_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/listen"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type world struct {
	*testkit.LogWorld
	t   *testing.T
	log *eventlog.Store
	hub *listen.Hub
	// written has the keys that write has made, in order.
	written []string
	end     uint64
}

func newWorld(t *testing.T, recentEntries int) *world {
	w := &world{LogWorld: testkit.NewLogWorld(t, embedded.SyncInterval), t: t}
	w.log = w.Store()
	w.hub = listen.NewSmallHub(w.log, recentEntries)
	return w
}

func (w *world) schedule(key string) {
	w.end = w.Execute(w.log, key, w.Schedule("id", action.ModeAdd, time.Hour)).Seq
}

func (w *world) write(count int) {
	for range count {
		key := strconv.Itoa(len(w.written))
		w.schedule(key)
		w.written = append(w.written, key)
	}
}

func (w *world) consumers() int {
	return testkit.Must(w.Stream().Info(w.t.Context()))(w.t).State.Consumers
}

func everyKey(string, string) bool { return true }

var start = []eventlog.Position{{}}

func (w *world) follow(from []eventlog.Position, wants func(kind, key string) bool) *listen.Follower {
	f := testkit.Must(w.hub.Follow(w.t.Context(), from, wants))(w.t)
	w.t.Cleanup(f.Close)
	return f
}

func (w *world) awaitHead(f *listen.Follower) {
	testkit.Eventually(w.t, "the shared reader is at the end", func() bool { return f.Head() == w.end })
}

// keys takes entries until it has that many with events.
func (w *world) keys(f *listen.Follower, count int) (keys []string) {
	w.t.Helper()
	for len(keys) < count {
		testkit.Receive(w.t, f.News())
		for _, entry := range testkit.Must(f.Take())(w.t) {
			if len(entry.Events) > 0 {
				keys = append(keys, entry.Key)
			}
		}
	}
	return keys
}

func (w *world) wantKeys(f *listen.Follower, want ...string) {
	w.t.Helper()
	if got := w.keys(f, len(want)); !slices.Equal(got, want) {
		w.t.Fatalf("got the keys %v, want %v", got, want)
	}
}

// watch returns once the key is being watched. The watch ends when the key has an action.
func (w *world) watch(key string) <-chan error {
	ended, began := make(chan error, 1), make(chan struct{}, 1)
	go func() {
		ended <- w.hub.Watch(w.t.Context(), testkit.LogKind, key, func(last *eventlog.Record) (bool, error) {
			if last.Seq == 0 {
				began <- struct{}{}
			}
			return last.Seq != 0, nil
		})
	}()
	testkit.Receive(w.t, began)
	return ended
}

func TestManyListenersHaveOneConsumerAndNoneIsLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 100)
	var followers []*listen.Follower
	var watches []<-chan error
	for i := range 50 {
		followers = append(followers, testkit.Must(w.hub.Follow(t.Context(), nil, everyKey))(t))
		watches = append(watches, w.watch(strconv.Itoa(i%10)))
	}
	w.write(10)
	for i, f := range followers {
		w.wantKeys(f, w.written...)
		testkit.Check(t, testkit.Receive(t, watches[i]))
	}
	if got := w.consumers(); got != 1 {
		t.Errorf("100 listeners have %d consumers", got)
	}
	for _, f := range followers {
		f.Close()
	}
	testkit.Eventually(t, "the reader has stopped", func() bool { return w.consumers() == 0 })

	later := w.watch("10")
	w.write(1)
	testkit.Check(t, testkit.Receive(t, later))
}

func TestAFollowerCatchesUpWhileTheLogGrowsAndThenShares(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 8)
	w.write(150)
	f := w.follow(start, everyKey)
	var got []string
	for range 20 {
		w.write(10)
		got = append(got, w.keys(f, 1)...)
	}
	got = append(got, w.keys(f, len(w.written)-len(got))...)
	if !slices.Equal(got, w.written) {
		t.Fatalf("got the keys %v", got)
	}
	w.schedule("last")
	w.wantKeys(f, "last")
	if f.CatchingUp() {
		t.Error("the follower still has a reader of its own")
	}
	testkit.Eventually(t, "one consumer is left", func() bool { return w.consumers() == 1 })
}

func TestAStalledFollowerHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 8)
	stalled, brisk := w.follow(nil, everyKey), w.follow(nil, everyKey)
	for range 200 {
		w.write(1)
		w.wantKeys(brisk, w.written[len(w.written)-1])
	}
	// This gives it the hub's only reader for catching up.
	first := w.keys(stalled, 1)
	w.wantKeys(w.follow(start, everyKey), w.written...)
	w.wantKeys(stalled, w.written[len(first):]...)
}

func TestAFollowerSleepsThroughWhatItDoesNotWant(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 8)
	f := w.follow(nil, func(_, key string) bool { return key == "wanted" })
	testkit.Receive(t, f.News())
	w.write(50)
	w.awaitHead(f)
	if len(f.News()) > 0 {
		t.Error("the follower was woken")
	}
	entries := testkit.Must(f.Take())(t)
	if len(entries) != 1 || entries[0].To.Seq != w.end || f.CatchingUp() {
		t.Errorf("got %d entries, and want only the position", len(entries))
	}
	w.schedule("wanted")
	w.wantKeys(f, "wanted")
}

func TestWhatIsErasedIsNotGivenFromMemory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 100)
	keeping := w.follow(nil, everyKey)
	w.schedule("before")
	w.schedule("secret")
	w.schedule("after")
	w.awaitHead(keeping)
	erasing := testkit.Scheduler(t, w.JS, scheduler.Config{})
	testkit.Must(testkit.Must(scheduler.Define[string](erasing, testkit.LogKind))(t).Erase(t.Context(), "secret"))(t)
	// The last is the record of the erase itself.
	w.wantKeys(w.follow(start, everyKey), "before", "after", "secret")
}

func TestAClosedConnectionEndsEveryListener(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 8)
	f, watch := w.follow(nil, everyKey), w.watch("key")
	w.write(1)
	w.wantKeys(f, "0")
	w.JS.Conn().Close()
	var err error
	for err == nil {
		testkit.Receive(t, f.News())
		_, err = f.Take()
	}
	for _, err := range []error{err, testkit.Receive(t, watch)} {
		if !errors.Is(err, nats.ErrConnectionClosed) {
			t.Errorf("got %v", err)
		}
	}
}
