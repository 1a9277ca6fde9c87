//go:build fault

package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
	api "github.com/unless/unless/server"
)

// audience is a read model, stats and a group of two members, with what each has been given.
type audience struct {
	t          *testing.T
	members    []*process
	projection *projections.Projection
	stats      *projections.Stats
	// stopReading stops the user who keeps calling Read and Sync.
	stopReading func()

	mu sync.Mutex
	// applied has every event that the model got, and heard the first delivery of each to the group.
	applied, heard map[string][]string
	delivered      map[string]bool
}

func describeEvent(e action.Event) string { return fmt.Sprint(e.Type, " ", e.ActionID, " ", e.Attempt) }

func newAudience(t *testing.T, connections ...jetstream.JetStream) *audience {
	t.Helper()
	a := &audience{t: t, applied: map[string][]string{}, heard: map[string][]string{}, delivered: map[string]bool{}}
	for _, js := range connections {
		p := open(t, js, realTime(), scheduler.Config{})
		a.members = append(a.members, p)
		a.keep("a group's member", testkit.Must(projections.NewGroup(p.Store(), projections.GroupConfig{Name: "g", Handle: a.hear}))(t).Run)
	}
	a.projection = testkit.Must(projections.New(a.members[0].Store(), projections.Config{Apply: a.apply, BatchSize: 4}))(t)
	a.keep("the projection", func(ctx context.Context) error { return a.projection.Run(ctx, "") })
	a.stats = testkit.Must(projections.NewStats(a.members[len(a.members)-1].Store(), projections.StatsConfig{}))(t)
	a.keep("the stats", a.stats.Run)
	// A user who keeps reading meets the broker in every state that it passes through.
	a.stopReading = a.keep("a reader", func(ctx context.Context) error {
		for retry.Pause(ctx, 5*time.Millisecond) == nil {
			_, err := a.stats.Read(ctx)
			if err = errors.Join(err, a.projection.Sync(ctx)); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return a
}

// keep fails the test as soon as a loop returns by itself.
func (a *audience) keep(what string, loop func(context.Context) error) (stop func()) {
	return testkit.Run(a.t, func(ctx context.Context) error {
		if err := loop(ctx); err != nil || ctx.Err() == nil {
			a.t.Errorf("%s returned: %v", what, err)
		}
		return nil
	})
}

func (a *audience) apply(_ context.Context, batch projections.Batch) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range batch.Records {
		for _, event := range record.Events {
			a.applied[record.Key] = append(a.applied[record.Key], describeEvent(event))
		}
	}
	return nil
}

func (a *audience) hear(_ context.Context, event *projections.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.delivered[event.ID] {
		a.delivered[event.ID], a.heard[event.Key] = true, append(a.heard[event.Key], describeEvent(event.Event))
	}
	return nil
}

// wantAllOf holds the three readers against the keys' own histories, which must be at rest.
func (a *audience) wantAllOf(writer *process, keys []string) {
	t := a.t
	t.Helper()
	if t.Failed() {
		t.FailNow()
	}
	truth, states, total := map[string][]string{}, map[action.State]int{}, 0
	for _, key := range keys {
		timeline := writer.timeline(key)
		for _, event := range timeline.Events {
			truth[key], total = append(truth[key], describeEvent(event)), total+1
		}
		for _, made := range timeline.Actions {
			states[made.State]++
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	testkit.Check(t, a.projection.Sync(ctx))
	figures := testkit.Must(a.stats.Read(ctx))(t)
	equal(t, "the number of kinds", len(figures), 1)
	equal(t, "the backlog", figures[0].Backlog, 0)
	for _, state := range action.States() {
		equal(t, "the count of "+string(state), figures[0].Counts[state], states[state])
	}
	testkit.Eventually(t, "the group hears every event", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return len(a.delivered) >= total
	})

	a.mu.Lock()
	defer a.mu.Unlock()
	for _, key := range keys {
		if !slices.Equal(a.applied[key], truth[key]) || !slices.Equal(a.heard[key], truth[key]) {
			t.Fatalf("%s has the history %q; the model got %q, and the group %q", key, truth[key], a.applied[key], a.heard[key])
		}
	}
	for _, p := range a.members {
		equal(t, "whether a reader began again", p.log.has("from its start again") || p.log.has("rebuilding the stats"), false)
	}
}

// writeThrough gives commands before, during and after a fault, and returns their keys once they are at rest.
func writeThrough(p *process, prefix string, fault func()) (keys []string) {
	p.t.Helper()
	const each = 40
	ctx, cancel := context.WithTimeout(p.t.Context(), 2*testkit.Patience)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer cancel()
	begun, over := make(chan struct{}), make(chan struct{})
	writing.Go(func() {
		defer close(over)
		for i := range each {
			if i == each/4 {
				close(begun)
			}
			key := fmt.Sprint(prefix, "-", i)
			keys = append(keys, key)
			// The second replaces the first, and runs. The third is cancelled on every other key.
			for n, after := range []time.Duration{day, 0, day} {
				if _, err := p.jobs.Schedule(ctx, key, key, scheduler.After(after), scheduler.ID(fmt.Sprint(n))); err != nil {
					p.t.Errorf("schedule %s: %v", key, err)
					return
				}
			}
			if i%2 == 0 {
				if _, err := p.jobs.Cancel(ctx, key, scheduler.ID("2")); err != nil {
					p.t.Errorf("cancel %s: %v", key, err)
					return
				}
			}
		}
	})
	testkit.Receive(p.t, begun)
	fault()
	<-over
	for _, key := range keys {
		p.await(action.Action{Key: key, ID: "1"})
	}
	return keys
}

// The tests with an audience are busy, so they run alone.
func TestReadersLoseNothingWhenTheBrokerRestarts(t *testing.T) {
	n := startNode(t, &server.Options{JetStream: true})
	way := newDoor(n)
	dial := func() jetstream.JetStream { return connect(t, "", nats.InProcessServer(way)) }
	writer := open(t, dial(), realTime(), scheduler.Config{})
	writer.work(newTally(t, time.Now).handle)
	a := newAudience(t, dial(), dial())
	var keys []string
	for round := range 3 {
		keys = append(keys, writeThrough(writer, fmt.Sprint(round), func() {
			n.stop()
			n.start(t)
			way.leadTo(n)
		})...)
		a.wantAllOf(writer, keys)
	}
}

// rejoin starts a stopped node, which has new ports, with routes to those that run.
func rejoin(t *testing.T, n *node, nodes []*node) {
	t.Helper()
	for _, other := range nodes {
		if other.Running() {
			n.options.Routes = append(n.options.Routes, &url.URL{Scheme: "nats", Host: other.ClusterAddr().String()})
		}
	}
	n.start(t)
}

func TestReadersLoseNothingOnAClusterThatLosesItsLeaders(t *testing.T) {
	nodes := startCluster(t)
	ways := make([]door, len(nodes))
	connections := make([]jetstream.JetStream, len(nodes))
	for i, n := range nodes {
		ways[i] = newDoor(n)
		connections[i] = connect(t, "", nats.InProcessServer(ways[i]))
	}
	js := connections[0]
	writer := open(t, js, realTime(), scheduler.Config{})
	writer.work(newTally(t, time.Now).handle)
	a := newAudience(t, connections[1:]...)
	var keys []string
	through := func(name string, fault func()) {
		t.Log(name)
		keys = append(keys, writeThrough(writer, name, fault)...)
		a.wantAllOf(writer, keys)
	}
	through("no fault", func() {})
	groups := "KV_" + streamName("GROUPS")
	equal(t, "the replicas of the groups' places", testkit.Must(js.Stream(t.Context(), groups))(t).CachedInfo().Config.Replicas, 3)

	through("every leader steps down", func() {
		for _, name := range []string{streamName("LOG_0"), streamName("LOG_1"), streamName("LOG_2"), streamName("LOG_3"), groups} {
			testkit.Must(js.Conn().Request(fmt.Sprintf(server.JSApiStreamLeaderStepDownT, name), nil, testkit.Patience))(t)
		}
	})
	for i, n := range nodes {
		through(n.Name()+" is lost", func() {
			for j, way := range ways {
				way.leadTo(nodes[(i+1+j%2)%len(nodes)])
			}
			n.stop()
		})
		through(n.Name()+" returns", func() {
			rejoin(t, n, nodes)
			testkit.Eventually(t, "the node catches up", func() bool { return n.Healthz(nil).Error == "" })
		})
	}
	through("all restart", func() {
		for _, n := range nodes {
			n.stop()
		}
		for i, n := range nodes {
			rejoin(t, n, nodes)
			ways[i].leadTo(n)
		}
	})
}

// deposed is a connection on which an old leader of LOG_0 is heard, as one is for a
// while after a partition. It knows of no record, and gives as many answers as are set.
type deposed struct {
	jetstream.JetStream
	answers atomic.Int64
}

func (d *deposed) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	log, err := d.JetStream.Stream(ctx, name)
	if err != nil || name != streamName("LOG_0") {
		return log, err
	}
	return deposedLog{log, d}, nil
}

type deposedLog struct {
	jetstream.Stream
	from *deposed
}

func (l deposedLog) Info(ctx context.Context, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := l.Stream.Info(ctx, options...)
	if err != nil || l.from.answers.Add(-1) < 0 {
		return info, err
	}
	stale := *info
	stale.State = jetstream.StreamState{}
	return &stale, nil
}

func TestReadersDoNotTakeADeposedLeadersLogForOneThatLostItsEnd(t *testing.T) {
	nodes := startCluster(t)
	writer := open(t, connect(t, nodes[0].ClientURL()), realTime(), scheduler.Config{Shards: 1})
	writer.work(newTally(t, time.Now).handle)
	js := &deposed{JetStream: connect(t, nodes[1].ClientURL())}
	a := newAudience(t, js)
	keys := writeThrough(writer, "before", func() {})
	a.wantAllOf(writer, keys)

	// Without its consumer, each reader asks where the log ends before it goes on.
	a.stopReading()
	js.answers.Store(12)
	log := stream(t, js.JetStream, "LOG_0")
	for name := range log.ConsumerNames(t.Context()).Name() {
		testkit.Check(t, log.DeleteConsumer(t.Context(), name))
	}
	testkit.Eventually(t, "the old leader falls silent", func() bool { return js.answers.Load() <= 0 || t.Failed() })
	a.wantAllOf(writer, append(keys, writeThrough(writer, "after", func() {})...))
}

func TestAModelIsToldWhenAClustersLogHasLostItsEnd(t *testing.T) {
	t.Parallel()
	js := connect(t, startCluster(t)[0].ClientURL())
	p := open(t, js, realTime(), scheduler.Config{Shards: 1})
	p.schedule("lost", scheduler.After(day))
	var saved projections.Checkpoint
	projection := testkit.Must(projections.New(p.Store(), projections.Config{Apply: func(_ context.Context, batch projections.Batch) error {
		saved = batch.Checkpoint
		return nil
	}}))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	defer cancel()
	stop := testkit.Run(t, func(ctx context.Context) error { return projection.Run(ctx, "") })
	testkit.Check(t, projection.Sync(ctx))
	stop()

	config := stream(t, js, "LOG_0").CachedInfo().Config
	testkit.Check(t, js.DeleteStream(ctx, config.Name))
	testkit.Must(js.CreateStream(ctx, config))(t)
	if err := projection.Run(ctx, saved); !errors.Is(err, eventstore.ErrAheadOfLog) {
		t.Fatalf("Run returned %v, want ErrAheadOfLog", err)
	}
}

func TestAClientIsToldWhenAClustersLogLacksItsEvent(t *testing.T) {
	t.Parallel()
	p := open(t, connect(t, startCluster(t)[0].ClientURL()), realTime(), scheduler.Config{Shards: 1})
	handler := testkit.Must(api.New(p.Scheduler, api.Config{IndexDir: t.TempDir(), Logger: testkit.Logger(t)}))(t)
	defer handler.Close()
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/v1/events?cursor=99--0", nil))
	if answer.Code != http.StatusBadRequest || !strings.Contains(answer.Body.String(), "does not have") {
		t.Fatalf("the answer is %d %s", answer.Code, answer.Body)
	}
}
