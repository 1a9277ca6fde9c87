package crash

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	year = 365 * 24 * time.Hour
	// Every namespace here has one shard, so that its records have one order.
	logStream    = "UNLESS_default_LOG_0"
	timersStream = "UNLESS_default_TIMERS"
	// 33 payloads of largePayload bytes fill one of the broker's blocks.
	largePayload = 250_000
)

// client is the test's own handle on a namespace.
type client struct {
	t    testing.TB
	js   jetstream.JetStream
	s    *scheduler.Scheduler
	kind *scheduler.Kind[string]
}

// connect does not reconnect, so nothing that a test has sent can reach a broker that was started later.
func connect(t testing.TB, url string) *client {
	t.Helper()
	conn := testkit.Must(nats.Connect(url, nats.NoReconnect()))(t)
	t.Cleanup(conn.Close)
	js := testkit.Must(jetstream.New(conn))(t)
	return newClient(t, js, testkit.Scheduler(t, js, scheduler.Config{Shards: 1}))
}

func newClient(t testing.TB, js jetstream.JetStream, s *scheduler.Scheduler) *client {
	t.Helper()
	return &client{t: t, js: js, s: s, kind: testkit.Must(scheduler.Define[string](s, kindName))(t)}
}

func keysOf(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return keys
}

// payloadOf gives each key a payload of its own, of at least the size.
func payloadOf(key string, size int) string { return strings.Repeat(key+" ", size/(len(key)+1)+1) }

func (c *client) scheduleAll(keys []string, size int, when scheduler.When, options ...scheduler.ScheduleOption) {
	c.t.Helper()
	items := make([]scheduler.Item[string], len(keys))
	for i, key := range keys {
		items[i] = scheduler.Item[string]{
			Key: key, Payload: payloadOf(key, size), When: when, Options: append([]scheduler.ScheduleOption{scheduler.ID(key)}, options...),
		}
	}
	for i, result := range testkit.Must(c.kind.ScheduleMany(c.t.Context(), items))(c.t) {
		if result.Outcome != action.Scheduled {
			c.t.Fatalf("schedule %s: %s", keys[i], result.Outcome)
		}
	}
}

func (c *client) cancelAll(keys []string) {
	c.t.Helper()
	var cancels errgroup.Group
	cancels.SetLimit(256)
	for _, key := range keys {
		cancels.Go(func() error {
			result, err := c.kind.Cancel(c.t.Context(), key)
			if err == nil && result.Outcome != action.Cancelled {
				err = fmt.Errorf("cancel %s: %s", key, result.Outcome)
			}
			return err
		})
	}
	testkit.Check(c.t, cancels.Wait())
}

// litter writes cancelled actions, so that a cut pays once they are past the retention.
func (c *client) litter(prefix string, count, size int) []string {
	c.t.Helper()
	keys := keysOf(prefix, count)
	c.scheduleAll(keys, size, scheduler.After(time.Hour))
	c.cancelAll(keys)
	return keys
}

func (c *client) last(key string) eventstore.Record {
	c.t.Helper()
	return testkit.Must(c.s.Store().Last(c.t.Context(), kindName, key))(c.t)
}

// wantWaiting checks that the key's action waits, with its payload, and returns its ScheduledSeq.
func (c *client) wantWaiting(key, payload string) (scheduledSeq uint64) {
	c.t.Helper()
	last := c.last(key)
	if a, _ := last.Action(key); a.State != action.StateWaiting {
		c.t.Fatalf("%s should be waiting, and has the actions %+v", key, last.Actions)
	}
	stored, err := c.s.Store().Payload(c.t.Context(), last, key)
	var got string
	if err != nil || json.Unmarshal(stored, &got) != nil || got != payload {
		c.t.Fatalf("%s has the payload %.60q (%v), want %.60q", key, stored, err, payload)
	}
	return last.ScheduledSeq(key)
}

func (c *client) stream(name string) jetstream.StreamState {
	c.t.Helper()
	return testkit.Must(c.js.Stream(c.t.Context(), name))(c.t).CachedInfo().State
}

func (c *client) end() uint64 { return c.stream(logStream).LastSeq }

// awaitCutPast waits until the broker has no record up to the sequence.
func (c *client) awaitCutPast(seq uint64) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprintf("the log is cut past record %d", seq), func() bool { return c.stream(logStream).FirstSeq > seq })
}

// awaitSmallLog waits until no large payload is left.
func (c *client) awaitSmallLog() {
	c.t.Helper()
	testkit.Eventually(c.t, "the log has no large payload", func() bool { return c.stream(logStream).Bytes < largePayload })
}
