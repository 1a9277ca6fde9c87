package erase_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

// laggingOnce passes everything to the broker but one read of a record, which it answers as a deposed leader that lacks it would.
type laggingOnce struct {
	jetstream.JetStream
	lacks *atomic.Uint64
}

func (l laggingOnce) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := l.JetStream.Stream(ctx, name)
	if err != nil || name != "UNLESS_default_LOG_0" {
		return stream, err
	}
	return laggingLog{stream, l.lacks}, nil
}

type laggingLog struct {
	jetstream.Stream
	lacks *atomic.Uint64
}

func (l laggingLog) GetMsg(ctx context.Context, seq uint64, options ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	if seq != 0 && l.lacks.CompareAndSwap(seq, 0) {
		return nil, jetstream.ErrMsgNotFound
	}
	return l.Stream.GetMsg(ctx, seq, options...)
}

func TestAStaleReadDoesNotCostAKeptActionItsPayload(t *testing.T) {
	t.Parallel()
	w, ctx := testkit.NewLogWorld(t, embedded.SyncInterval), t.Context()
	process := w.Process()
	st := process.Log
	erased := w.Execute(st, "a", w.Schedule("erased", action.ModeAdd, time.Hour))
	stamp := w.Clock.Now()
	w.Clock.Set(stamp.Add(time.Second))
	kept := w.Execute(st, "a", w.Schedule("kept", action.ModeAdd, time.Hour))

	var lacks atomic.Uint64
	w.JS = laggingOnce{w.JS, &lacks}
	eraser := w.Process()
	lacks.Store(kept.Seq)
	marker := testkit.Must(eraseKey(ctx, eraser, "a", rules.Erase{IssuedAt: stamp}))(t)
	if lacks.Load() != 0 {
		t.Fatal("the erase never read the kept action's record, so this test shows nothing")
	}
	w.Clock.Set(marker.OverwriteAt)
	testkit.Check(t, process.Operations.Upkeep(ctx, marker))

	last := testkit.Must(st.Last(ctx, testkit.LogKind, "a"))(t)
	payload, err := history.Payload(ctx, st, last, "kept")
	if err != nil || string(payload) != "kept" {
		t.Errorf("the kept action has the payload %q, %v", payload, err)
	}
	for _, seq := range []uint64{erased.Seq, kept.Seq} {
		if testkit.Must(st.IsStored(ctx, 0, seq))(t) {
			t.Errorf("record %d is from before the erase, and is still stored", seq)
		}
	}
}
