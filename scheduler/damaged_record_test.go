package scheduler_test

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/scheduler"
)

// watched is a process with the log and the metrics that its operator sees.
type watched struct {
	*probe
	ns      *broker.Namespace
	metrics *sdkmetric.ManualReader

	logMu sync.Mutex
	log   bytes.Buffer
}

func (s *site) openWatched() *watched {
	w := &watched{metrics: sdkmetric.NewManualReader()}
	w.probe = s.open(scheduler.Config{
		Logger: slog.New(slog.NewTextHandler(w, nil)), MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.metrics)),
	}).handle(succeed)
	w.ns = testkit.Engine(w.s).Namespace()
	return w
}

func (w *watched) Write(line []byte) (int, error) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return w.log.Write(line)
}

// wantTrouble wants the text in the health check, and the cause in the log and the gauge.
func (w *watched) wantTrouble(cause, text string) {
	w.t.Helper()
	testkit.AwaitTrouble(w.t, w.s, text)
	testkit.Eventually(w.t, "the log names the cause", func() bool {
		w.logMu.Lock()
		defer w.logMu.Unlock()
		return strings.Contains(w.log.String(), "cause="+cause)
	})
	var collected metricdata.ResourceMetrics
	testkit.Check(w.t, w.metrics.Collect(w.ctx(), &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok && m.Name == "unless.trouble" {
			for _, point := range gauge.DataPoints {
				if got, _ := point.Attributes.Value(attribute.Key("unless.cause")); got.AsString() == cause && point.Value > 0 {
					return
				}
			}
		}
	}
	w.t.Fatalf("the gauge lacks the cause %s", cause)
}

func (w *watched) hintTo(key string) hint.Hint {
	last := testkit.Must(w.s.Store().Last(w.ctx(), "k", key))(w.t)
	msg := testkit.Must(engine.Of(w.s).Handles.Logs[last.Shard].GetMsg(w.ctx(), last.Seq))(w.t)
	return hint.Hint{
		Shard: last.Shard, Name: strings.TrimPrefix(msg.Subject, w.ns.LogPrefix(last.Shard)),
		Seq: last.Seq, At: hint.ParseWakes(msg.Header.Get(hint.Header)).Run,
	}
}

func (w *watched) publish(subject string, body []byte) uint64 {
	return testkit.Must(engine.Of(w.s).Handles.JS.Publish(w.ctx(), subject, body))(w.t).Sequence
}

// awaitPage returns the first page in TIMERS.
func (w *watched) awaitPage() (page *jetstream.RawStreamMsg) {
	testkit.Eventually(w.t, "the hint is in TIMERS", func() bool {
		page = testkit.Must(broker.Next(w.ctx(), engine.Of(w.s).Handles.Timers, ">", 0))(w.t)
		return page != nil
	})
	return page
}

func (w *watched) has(stream jetstream.Stream, seq uint64) bool {
	msg := testkit.Must(broker.Next(w.ctx(), stream, ">", seq))(w.t)
	return msg != nil && msg.Sequence == seq
}

func TestAHintToADamagedTimelineIsKeptAndHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	w := newSite(t).openWatched()
	w.add("damaged", "", 0)
	other := w.add("other", "", 0)
	hints := []hint.Hint{w.hintTo("damaged"), w.hintTo("other")}
	testkit.Damage(t, w.s, "k", "damaged")
	both := w.publish(w.ns.DueQueue("k", "0"), hint.Encode(hints))
	w.start()

	w.await(other, action.StateCompleted)
	w.wantTrouble("damaged_record", "damaged")
	testkit.Eventually(t, "the message with both is purged", func() bool { return !w.has(engine.Of(w.s).Handles.Due, both) })
	testkit.Eventually(t, "the hint to the damaged timeline is still in DUE", func() bool {
		msg := testkit.Must(broker.Next(w.ctx(), engine.Of(w.s).Handles.Due, ">", both))(t)
		return msg != nil && bytes.Contains(msg.Data, []byte(hints[0].Name))
	})
	w.wantRuns("damaged")
}

func TestAPageInTimersThatDoesNotDecodeStartsARebuild(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	w := s.openWatched()
	a := w.add("far", "", time.Minute)
	w.start()
	page := w.awaitPage()
	w.publish(page.Subject, page.Data[:len(page.Data)-1])
	testkit.Check(t, engine.Of(w.s).Handles.Timers.DeleteMsg(w.ctx(), page.Sequence))
	s.jump(time.Minute)
	w.await(a, action.StateCompleted)
	w.wantTrouble("damaged_record", "rebuilt from the log")
}
