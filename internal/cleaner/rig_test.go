package cleaner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	retention = time.Hour
	year      = 365 * 24 * time.Hour
)

// process is a scheduler on a namespace of one shard and on fake time, with a kind named "k".
type process struct {
	*scheduler.Scheduler
	t     *testing.T
	js    jetstream.JetStream
	clock *clock.Fake
	kind  *scheduler.Kind[string]
	log   *eventlog.Store
}

func newProcess(t *testing.T, broker embedded.Config) *process {
	t.Helper()
	first := &process{t: t, js: testkit.Broker(t, broker).JetStream(), clock: clock.NewFake(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))}
	return first.open(first.js, scheduler.Config{Retention: retention}, time.Millisecond)
}

// open returns another process on the same clock.
func (p *process) open(js jetstream.JetStream, config scheduler.Config, syncDelay time.Duration) *process {
	p.t.Helper()
	config.Shards, config.Logger = 1, testkit.Logger(p.t)
	s := testkit.Must(testkit.Open(p.t.Context(), engine.Options{Clock: p.clock, SyncDelay: syncDelay}, js, config))(p.t)
	return &process{Scheduler: s, t: p.t, js: p.js, clock: p.clock, kind: testkit.Must(scheduler.Define[string](s, "k"))(p.t), log: testkit.Engine(s)}
}

func (p *process) run() (stop func()) { return testkit.Run(p.t, p.Run) }

func (p *process) pass(d time.Duration) { p.clock.Set(p.clock.Now().Add(d)) }

func (p *process) stream() jetstream.Stream {
	p.t.Helper()
	return testkit.Must(p.js.Stream(p.t.Context(), "UNLESS_default_LOG_0"))(p.t)
}

func (p *process) state() jetstream.StreamState { return p.stream().CachedInfo().State }

func (p *process) floor() uint64 { return testkit.Must(p.log.Floor(p.t.Context(), 0))(p.t).Seq }

// schedule gives the action its id as its payload.
func (p *process) schedule(key, id string, after time.Duration, options ...scheduler.ScheduleOption) {
	p.t.Helper()
	testkit.Must(p.kind.Schedule(p.t.Context(), key, id, scheduler.After(after), append(options, scheduler.ID(id))...))(p.t)
}

func (p *process) execute(key string, commands ...rules.Command) (last eventlog.Record) {
	p.t.Helper()
	for _, command := range commands {
		var err error
		last, _, err = p.log.Execute(p.t.Context(), "k", key, command)
		testkit.Check(p.t, err)
	}
	return last
}

var garbageKeys atomic.Int64

// addGarbage writes cancelled actions with this many bytes of payload in all.
func (p *process) addGarbage(bytes int) {
	p.t.Helper()
	for each := min(bytes, 200<<10); bytes > 0; bytes -= each {
		key := fmt.Sprint("garbage ", garbageKeys.Add(1))
		testkit.Must(p.kind.Schedule(p.t.Context(), key, strings.Repeat(".", each), scheduler.After(year)))(p.t)
		testkit.Must(p.kind.Cancel(p.t.Context(), key))(p.t)
	}
}

// cutAll makes the whole log old and worth cutting, and waits until a running process has cut it.
func (p *process) cutAll() {
	p.t.Helper()
	p.addGarbage(400 << 10)
	awaitCut := testkit.MarkLog(p.t, p.Scheduler)
	p.pass(2 * retention)
	awaitCut()
}

// tail reads from a position to the end of the log, which a marker shows.
func (p *process) tail(after eventstore.Position) (records []eventstore.Record) {
	p.t.Helper()
	end, done := p.execute("end of the tail", rules.Upkeep{}).Seq, errors.New("done")
	ctx, cancel := context.WithTimeout(p.t.Context(), testkit.Patience)
	defer cancel()
	collect := func(record eventstore.Record) error {
		if records = append(records, record); record.Seq >= end {
			return done
		}
		return nil
	}
	err := p.Store().Tail(ctx, 0, after, collect)
	if gap, ok := errors.AsType[*eventstore.GapError](err); ok {
		err = p.Store().Tail(ctx, 0, gap.Next, collect)
	}
	if !errors.Is(err, done) {
		p.t.Fatal(err)
	}
	return records
}

// heard lists a key's events as "id Type action".
func heard(records []eventstore.Record, key string) (events []string) {
	for _, record := range records {
		for i, event := range record.Events {
			if record.Key == key {
				events = append(events, fmt.Sprint(eventlog.RecordOf(record).EventID(i), " ", event.Type, " ", event.ActionID, " ", event.At.Format(time.RFC3339Nano)))
			}
		}
	}
	return events
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if got, want := testkit.Must(json.Marshal(got))(t), testkit.Must(json.Marshal(want))(t); string(got) != string(want) {
		t.Fatalf("%s is\n%s, want\n%s", what, got, want)
	}
}

// intercepted is a real connection on which the test sees, and may replace, each answer about a timeline's last record.
type intercepted struct {
	jetstream.JetStream
	onLast func(*jetstream.RawStreamMsg) *jetstream.RawStreamMsg
}

func (i intercepted) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	log, err := i.JetStream.Stream(ctx, name)
	return interceptedLog{log, i.onLast}, err
}

type interceptedLog struct {
	jetstream.Stream
	onLast func(*jetstream.RawStreamMsg) *jetstream.RawStreamMsg
}

func (l interceptedLog) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := l.Stream.GetLastMsgForSubject(ctx, subject)
	if err == nil && strings.Contains(subject, ".k.") {
		if msg = l.onLast(msg); msg == nil {
			return nil, jetstream.ErrMsgNotFound
		}
	}
	return msg, err
}
