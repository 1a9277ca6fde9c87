package projections_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// remote is a scheduler beside its broker, and a reader of the same log whose connection can be cut.
type remote struct {
	*scheduler.Scheduler
	js     jetstream.JetStream
	proxy  *faultproxy.Proxy
	reader *eventstore.Store
}

func newRemote(t *testing.T, config scheduler.Config) remote {
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	r := remote{js: broker.JetStream(), proxy: testkit.Must(faultproxy.Start(broker.URL()[len("nats://"):]))(t)}
	t.Cleanup(r.proxy.Close)
	conn := testkit.Must(nats.Connect(r.proxy.Addr(), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond)))(t)
	t.Cleanup(conn.Close)
	r.Scheduler = testkit.Scheduler(t, r.js, config)
	r.reader = testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), config).Store()
	return r
}

func (r remote) duringOutage(do func()) {
	r.proxy.Refuse()
	r.proxy.Cut()
	do()
	r.proxy.Heal()
}

func TestStatsDropActionsWhoseEndWasRemovedUnseen(t *testing.T) {
	t.Parallel()
	r := newRemote(t, scheduler.Config{Shards: 1, Retention: time.Second})
	testkit.Run(t, r.Run)
	kind := define(t, r.Scheduler, "job")
	scheduleKeys(t, kind, "k", 3, time.Hour)
	stats, _ := startStats(t, r.reader, projections.StatsConfig{})
	wantStates(t, readKind(t, stats, "job"), counts{action.StateWaiting: 3})

	r.duringOutage(func() {
		testkit.Must(kind.Cancel(t.Context(), "k1"))(t)
		awaitCut := testkit.MarkLog(t, r.Scheduler)
		// Without records that no one needs, a cut would not pay.
		for range 40 {
			testkit.Must(kind.Retry(t.Context(), "unknown"))(t)
		}
		awaitCut()
	})
	wantStates(t, readKind(t, stats, "job"), counts{action.StateWaiting: 2})
}

func TestRunningReadersNoticeALogThatLostItsEnd(t *testing.T) {
	t.Parallel()
	r, ctx := newRemote(t, scheduler.Config{Shards: 1}), t.Context()
	kind := define(t, r.Scheduler, "job")
	scheduleKeys(t, kind, "lost", 3, time.Hour)
	var l listener
	join(t, r.reader, projections.GroupConfig{Name: "g", Handle: l.handle})
	stats, _ := startStats(t, r.reader, projections.StatsConfig{})
	wantStates(t, readKind(t, stats, "job"), counts{action.StateWaiting: 3})
	l.await(t, 3)

	r.duringOutage(func() {
		config := testkit.Must(r.js.Stream(ctx, "UNLESS_default_LOG_0"))(t).CachedInfo().Config
		testkit.Check(t, r.js.DeleteStream(ctx, config.Name))
		testkit.Must(r.js.CreateStream(ctx, config))(t)
		scheduleKeys(t, define(t, r.Scheduler, "other"), "new", 5, time.Hour)
	})
	wantStates(t, readKind(t, stats, "other"), counts{action.StateWaiting: 5})
	wantStates(t, readKind(t, stats, "job"), counts{})
	l.await(t, 8)
}

// unreadable is a broker that denies its records and delivers none, until it is mended. A broker
// answers "not found" for any read that fails, and so does a leader that has been deposed.
type unreadable struct {
	jetstream.JetStream
	broken atomic.Bool
}

func (u *unreadable) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := u.JetStream.Stream(ctx, name)
	return unreadableStream{stream, &u.broken}, err
}

type unreadableStream struct {
	jetstream.Stream
	broken *atomic.Bool
}

func (s unreadableStream) GetMsg(ctx context.Context, seq uint64, options ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	if s.broken.Load() {
		return nil, jetstream.ErrMsgNotFound
	}
	return s.Stream.GetMsg(ctx, seq, options...)
}

func (s unreadableStream) CreateConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	if s.broken.Load() {
		return nil, nats.ErrNoResponders
	}
	return s.Stream.CreateConsumer(ctx, config)
}

func TestModelGetsRecordsThatTheBrokerHadDenied(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	kind := define(t, site.Scheduler, "job")
	scheduleKeys(t, kind, "denied", 5, time.Hour)
	js := &unreadable{JetStream: site.broker.JetStream()}
	store := testkit.Scheduler(t, js, scheduler.Config{}).Store()

	js.broken.Store(true)
	restarted, running := new(mirror).catchUp(t, store), &mirror{}
	p, stop := running.start(t, store)
	testkit.Check(t, p.Sync(bounded(t)))
	js.broken.Store(false)
	scheduleKeys(t, kind, "later", 1, time.Hour)
	testkit.Check(t, p.Sync(bounded(t)))
	stop()
	if restarted.catchUp(t, store); running.events != 6 || restarted.events != 6 {
		t.Errorf("the model that ran on got %d events, and the restarted one %d; want 6", running.events, restarted.events)
	}
}
