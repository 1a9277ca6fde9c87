package dispatcher

import (
	"log/slog"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// The count is too low for what is read when a replica that has yet to apply a purge answers.
func TestABacklogIsReadToItsEndEvenIfTheSurveyCountedTooFew(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, logger := t.Context(), slog.New(slog.NewTextHandler(t.Output(), nil))
	server, err := embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Sync: embedded.SyncInterval, Logger: logger})
	check(err)
	defer server.Close()
	ns, h, err := broker.Open(ctx, server.JetStream(), "default", broker.Settings{Shards: 1}, logger)
	check(err)
	r := newRun(Dispatcher{Stream: due.Stream{Namespace: ns, JS: h.JS, Due: h.Due}, Clock: clock.NewFake(time.Unix(1, 0)), Shards: 1})
	r.room, r.fail = 2, func(err error) { t.Error(err) }
	for range 5 {
		check(r.Put(ctx, []hint.Hint{{Name: "k.key"}}))
	}
	check(r.survey(ctx))
	l := r.queue("k").level(action.PriorityNormal)
	l.reader.surveyed = 1

	for pages := 0; l.reader.isBehind() && pages < 5; pages++ {
		r.catchUp(ctx, l)
		(<-r.results)()
	}
	if l.reader.next != r.surveyed+1 || l.reader.isBehind() {
		t.Fatalf("the queue has read up to %d of %d, and being behind is %t", l.reader.next-1, r.surveyed, l.reader.isBehind())
	}
}
