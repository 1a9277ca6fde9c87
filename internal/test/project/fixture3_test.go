package project

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// This fixture has the keys of format 2 as format 3 stores them, those of format3Keys, the positions of a group and
// of a source, and a backup. It is never rewritten.
const format3 = "testdata/format3.zip"

const backupName = "shop.backup"

var writeFormat3 = flag.String("write-format3", "", "write the fixture of format 3 to this new file, and test that one")

func (w *site) kind(name string) *scheduler.Kind[string] {
	return testkit.Must(scheduler.Define[string](w.s, name))(w.t)
}

func (w *site) eachKey(phase func(fixtureKey) func(*site, string)) {
	for _, key := range slices.Concat(format2Keys, format3Keys) {
		if do := phase(key); do != nil {
			do(w, key.name)
		}
	}
}

// whileWriting is the handler of the process that writes the fixture. The payload says what happens to an attempt.
func whileWriting(_ context.Context, what, _, text string) error {
	switch {
	case what == "first", what == "run" && text == "completes":
		return nil
	case text == "errs":
		return errors.New("not now")
	case text == "fails":
		return scheduler.Permanent(errors.New("the card was declined"))
	}
	return scheduler.Snooze(time.Hour)
}

// handleMore serves the kinds that only format 3 has. It calls do as [site.handle] does.
func (w *site) handleMore(do func(ctx context.Context, what, key, text string) error) {
	testkit.Check(w.t, w.kind("digest").HandleDigest(func(ctx context.Context, job *scheduler.Job[[]string]) error {
		return do(ctx, "run", job.Key, strings.Join(job.Payload, ", "))
	}))
	testkit.Check(w.t, w.kind("report").Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		return job.SetOutput("made of " + job.Payload)
	}))
}

// readOrders adds a source that schedules each order, and tells seen of it.
func (w *site) readOrders(seen func(id string)) {
	rule := ingest.Schedule(w.kind("report"), "placed", func(e ingest.Event[string]) (scheduler.Item[string], error) {
		seen(e.ID)
		return scheduler.Item[string]{Key: e.ID, Payload: e.Data, When: scheduler.After(time.Hour)}, nil
	})
	source := ingest.Source{Name: "orders", Stream: "ORDERS", FromStart: true}
	testkit.Check(w.t, ingest.AddSource(w.t.Context(), w.s, source, rule))
}

// placeOrder gives its event a time, since the broker's own is that of the year in which the test runs.
func (w *site) placeOrder(id string) {
	event := `{"specversion": "1.0", "source": "shop", "type": "placed", "time": "2030-01-01T12:00:00Z", ` +
		`"data": "an order", "id": "` + id + `"}`
	testkit.Must(w.broker.JetStream().Publish(w.t.Context(), "orders", []byte(event)))(w.t)
}

// audit runs a group until it has had all events of the kind report, and returns their keys.
func (w *site) audit() (keys []string) {
	var mu sync.Mutex
	group := testkit.Must(projections.NewGroup(w.s.Store(), projections.GroupConfig{
		Name: "audit", Kinds: []string{"report"},
		Handle: func(_ context.Context, e *projections.Event) error {
			mu.Lock()
			defer mu.Unlock()
			keys = append(keys, e.Key)
			return nil
		},
	}))(w.t)
	stop := testkit.Run(w.t, group.Run)
	testkit.Check(w.t, group.Sync(w.t.Context()))
	stop()
	return keys
}

func makeFormat3(t *testing.T, path string) {
	ctx := t.Context()
	w := openSite(t, t.TempDir(), fixtureStart.Add(-10*day), fixtureCodec(t))
	// Most keys are written by a process with no codec, so that the fixture has payloads of both sorts.
	testkit.Check(t, w.s.RequireEncryption(ctx, false))
	config := scheduler.Config{Namespace: w.s.Namespace()}
	keyless := testkit.Must(testkit.Open(ctx, w.options, w.broker.JetStream(), config))(t)
	w.handle(whileWriting)
	w.handleMore(whileWriting)
	w.encoded, w.plain = w.plain, testkit.Must(scheduler.Define[string](keyless, "plain"))(t)
	orders := jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}}
	testkit.Must(w.broker.JetStream().CreateStream(ctx, orders))(t)
	w.readOrders(func(string) {})

	started := make(chan struct{})
	hang := func(ctx context.Context, _ *scheduler.Job[string]) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	}
	testkit.Check(t, w.kind("slow").Handle(hang))

	stopped := make(chan error)
	go func() { stopped <- w.s.Run(ctx) }()
	w.eachKey(func(key fixtureKey) func(*site, string) { return key.writeEarly })
	w.advance(fixtureStart.Sub(w.clock.Now()))
	w.eachKey(func(key fixtureKey) func(*site, string) { return key.write })
	w.placeOrder("read")
	w.advance(fixtureStart.Add(time.Minute).Sub(w.clock.Now()))
	w.audit()
	w.awaitSourcePosition()
	testkit.Must(w.s.Backup(ctx, filepath.Join(w.dir, backupName), scheduler.BackupOptions{}))(t)
	// The process loses its broker during this attempt, which is then told to stop.
	w.schedule(w.kind("slow"), "left running", 0)
	testkit.Receive(t, started)
	w.close()
	_ = testkit.Receive(t, stopped)

	w = openSite(t, w.dir, w.clock.Now(), fixtureCodec(t))
	w.placeOrder("unread")
	w.cancel(w.kind("slow"), "left running", scheduler.Force())
	w.schedule(w.kind("report"), "not audited", time.Hour)
	w.eachKey(func(key fixtureKey) func(*site, string) { return key.writeLast })
	w.close()
	w.archive(path)
}

// checkBackup reads the file as a restore first does. The rest of a restore takes seconds, and copies bytes unchanged.
func (w *site) checkBackup() {
	file := testkit.Must(os.ReadFile(filepath.Join(w.dir, backupName)))(w.t)
	backup := testkit.Must(backupfile.NewReader(bytes.NewReader(file), nil))(w.t)
	var records uint64
	testkit.Check(w.t, backup.Check(func(more uint64) error {
		records += more
		return nil
	}))
	if manifest := backup.Manifest; records == 0 || records != manifest.Records() || manifest.Namespace != "Shop" {
		w.t.Errorf("the backup has %d records, and the manifest %+v", records, manifest)
	}
}

func (w *site) awaitSourcePosition() {
	ctx := w.t.Context()
	groups := testkit.Must(w.broker.JetStream().KeyValue(ctx, "UNLESS_Shop-d00aae6b_GROUPS"))(w.t)
	testkit.Eventually(w.t, "the source has stored its position", func() bool {
		position, err := groups.Get(ctx, "source.orders.report")
		return err == nil && bytes.Contains(position.Value(), []byte(`"seq":1`))
	})
}

func TestFormat3OpensAndRunsToTheEnd(t *testing.T) {
	t.Parallel()
	path := format3
	if *writeFormat3 != "" {
		path = *writeFormat3
		makeFormat3(t, path)
	}
	w := openFixture(t, path, fixtureCodec(t))
	w.checkBackup()
	if keys := w.audit(); !slices.Equal(keys, []string{"not audited"}) {
		t.Errorf("the group went on with the events of %q", keys)
	}
	w.eachKey(func(key fixtureKey) func(*site, string) { return key.reopen })

	var mu sync.Mutex
	var orders []string
	w.readOrders(func(id string) {
		mu.Lock()
		defer mu.Unlock()
		orders = append(orders, id)
	})
	runs := map[string][]string{}
	note := func(_ context.Context, what, key, text string) error {
		mu.Lock()
		defer mu.Unlock()
		if what == "undo" {
			text = "undo of " + text
		}
		runs[key] = append(runs[key], w.clock.Now().UTC().Format("Jan 2 15:04:05 ")+text)
		if key == "deadline" {
			return scheduler.Snooze(time.Hour)
		}
		return nil
	}
	w.handle(note)
	w.handleMore(note)
	testkit.Check(t, w.kind("slow").Handle(func(context.Context, *scheduler.Job[string]) error { return nil }))
	want(w, "left running", "state", w.state(w.kind("slow"), "left running"), action.StateStarted)
	testkit.Run(t, w.s.Run)
	w.advance(2 * day)
	want(w, "left running", "state", w.state(w.kind("slow"), "left running"), action.StateAborted)
	w.eachKey(func(key fixtureKey) func(*site, string) { return key.later })
	testkit.Must(w.plain.ResumeSeries(t.Context(), "paused"))(t)
	w.advance(150 * day)

	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(slices.Compact(orders), []string{"unread"}) {
		t.Errorf("the source went on with the orders %q", orders)
	}
	for _, key := range slices.Concat(format2Keys, format3Keys) {
		if !slices.Equal(runs[key.name], key.runs) {
			t.Errorf("key %q ran %q, want %q", key.name, runs[key.name], key.runs)
		}
	}
}
