package loss_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/test/testkit"
)

// rig is a namespace of two shards, whose first log has three records. A test makes a
// loss by giving the detector evidence of records that this log does not have.
type rig struct {
	*loss.Detector
	t       *testing.T
	ns      *broker.Namespace
	handles broker.Handles
	// last is the end of the first log.
	last loss.Extent
}

func newRig(t *testing.T, config embedded.Config) *rig {
	t.Parallel()
	js := testkit.Broker(t, config).JetStream()
	ns, handles, err := broker.Open(t.Context(), js, "default", broker.Settings{Shards: 2}, testkit.Logger(t))
	testkit.Check(t, err)
	r := &rig{t: t, ns: ns, handles: handles}
	r.Detector = r.newDetector()

	log := handles.Logs[0]
	subject := strings.NewReplacer("*", "x", ">", "x").Replace(log.CachedInfo().Config.Subjects[0])
	for range 3 {
		r.last.Seen = testkit.Must(js.Publish(t.Context(), subject, []byte("record")))(t).Sequence
	}
	r.last.SeenAt = testkit.Must(log.GetMsg(t.Context(), r.last.Seen))(t).Time.UnixNano()
	return r
}

// newDetector returns the detector of another process.
func (r *rig) newDetector() *loss.Detector {
	h := r.handles
	return loss.New(r.ns, loss.Handles{Conn: h.Conn, Logs: h.Logs, Checkpoints: h.Checkpoints, Control: h.Control})
}

func (r *rig) saveCheckpoint(extent loss.Extent) {
	r.saveRawCheckpoint(testkit.Must(json.Marshal(extent))(r.t))
}

func (r *rig) saveRawCheckpoint(value []byte) {
	testkit.Must(r.handles.Checkpoints.Put(r.t.Context(), broker.CheckpointKey(0), value))(r.t)
}

func (r *rig) removeBefore(seq uint64) {
	testkit.Check(r.t, r.handles.Logs[0].Purge(r.t.Context(), jetstream.WithPurgeSequence(seq)))
}

func expectHeld(t *testing.T, err error, cause string) {
	t.Helper()
	if !errors.Is(err, loss.ErrHeld) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want a hold because %s", err, cause)
	}
}

func explained(answer bool) func(context.Context) (bool, error) {
	return func(context.Context) (bool, error) { return answer, nil }
}

func TestALogThatHasLostNothingIsNotHeld(t *testing.T) {
	r := newRig(t, embedded.Config{Sync: embedded.SyncAlways})
	r.saveCheckpoint(r.last)
	r.NoteRead(0, r.last.Seen, time.Unix(0, r.last.SeenAt), 0)
	testkit.Check(t, r.Check(t.Context(), 0))

	r.removeBefore(r.last.Seen + 1)
	testkit.Check(t, r.Check(t.Context(), 0))
	testkit.Check(t, r.CheckGap(t.Context(), 0, 1, r.last.Seen))

	r.saveRawCheckpoint([]byte("damaged"))
	testkit.Check(t, r.Check(t.Context(), 0))
}

func TestALogThatEndsBeforeItsCheckpointIsHeldUntilTheLossIsAccepted(t *testing.T) {
	r := newRig(t, embedded.Config{})
	const cause = "it ends at record 3, and once reached 5"
	r.saveCheckpoint(loss.Extent{Seen: 5, SeenAt: time.Now().UnixNano()})
	expectHeld(t, r.Allow(t.Context(), 0), cause)
	testkit.Check(t, r.Allow(t.Context(), 1))

	// The hold outlasts its evidence, and binds every process.
	r.saveCheckpoint(r.last)
	other := r.newDetector()
	expectHeld(t, other.Allow(t.Context(), 0), cause)

	testkit.Check(t, r.Accept(t.Context()))
	testkit.Check(t, r.Allow(t.Context(), 0))
	testkit.Check(t, other.Check(t.Context(), 0))
}

func TestALogThatHasUsedASequenceAgainIsHeld(t *testing.T) {
	r := newRig(t, embedded.Config{})
	r.saveCheckpoint(loss.Extent{Seen: r.last.Seen, SeenAt: r.last.SeenAt - 1})
	expectHeld(t, r.Check(t.Context(), 0), "it has another record where it once had number 3")
}

func TestAWriterAloneCanShowALoss(t *testing.T) {
	r := newRig(t, embedded.Config{Sync: embedded.SyncAlways})
	const cause = "it ends at record 3, and a process saw it reach 4"
	r.NoteWritten(0, 4, "lost")
	expectHeld(t, r.Check(t.Context(), 0), cause)
	expectHeld(t, r.newDetector().Allow(t.Context(), 0), cause)
}

func TestAReaderAloneCanShowALoss(t *testing.T) {
	r := newRig(t, embedded.Config{Sync: embedded.SyncAlways})
	r.NoteRead(0, r.last.Seen, time.Unix(0, r.last.SeenAt-1), 0)
	expectHeld(t, r.Check(t.Context(), 0), "it has another record where a process saw number 3")
}

func TestABrokerThatSyncsByIntervalMayLoseItsLastWrites(t *testing.T) {
	r := newRig(t, embedded.Config{Sync: embedded.SyncInterval})
	r.NoteWritten(0, 4, "lost")
	testkit.Check(t, r.Check(t.Context(), 0))
}

func TestAGapWhoseRecordsCanBeReadIsAnErrorButNoLoss(t *testing.T) {
	r := newRig(t, embedded.Config{})
	if err := r.CheckGap(t.Context(), 0, 2, 2); err == nil || errors.Is(err, loss.ErrHeld) {
		t.Fatalf("got %v, want an error that is no hold", err)
	}
	testkit.Check(t, r.Allow(t.Context(), 0))
}

func TestOneAnswerExplainsTheGapsOfAllEarlierErases(t *testing.T) {
	r := newRig(t, embedded.Config{})
	ctx, log := t.Context(), r.handles.Logs[0]
	subject := testkit.Must(log.GetMsg(ctx, 1))(t).Subject
	for range 20 {
		testkit.Must(r.handles.JS.Publish(ctx, subject, []byte("record")))(t)
	}
	for seq := uint64(2); seq <= 20; seq += 2 {
		testkit.Check(t, log.DeleteMsg(ctx, seq))
	}
	testkit.Check(t, r.CheckGap(ctx, 0, 2, 2))

	asked := testkit.Must(r.handles.Conn.SubscribeSync("$JS.API.STREAM.INFO.>"))(t)
	for seq := uint64(4); seq <= 20; seq += 2 {
		testkit.Check(t, r.CheckGap(ctx, 0, seq, seq))
	}
	testkit.Check(t, r.handles.Conn.Flush())
	if requests, _, err := asked.Pending(); requests != 0 || err != nil {
		t.Errorf("the broker was asked %d times more: %v", requests, err)
	}

	testkit.Check(t, log.DeleteMsg(ctx, 21))
	testkit.Check(t, r.CheckGap(ctx, 0, 20, 21))
	if err := r.CheckGap(ctx, 0, 4, 6); err == nil {
		t.Error("a gap with a record that was never deleted has passed")
	}
}

func TestATimersMissingRecordIsALossOnlyIfNothingExplainsIt(t *testing.T) {
	r := newRig(t, embedded.Config{})
	r.removeBefore(3)
	r.last.WholeFrom = 2
	r.saveCheckpoint(r.last)

	// Record 1 is from before the log was known to be whole, and record 3 is there.
	testkit.Check(t, r.CheckHint(t.Context(), 0, 1, explained(false)))
	testkit.Check(t, r.CheckHint(t.Context(), 0, 3, explained(false)))
	testkit.Check(t, r.CheckHint(t.Context(), 0, 2, explained(true)))
	expectHeld(t, r.CheckHint(t.Context(), 0, 2, explained(false)), "a timer names record 2, which is gone")

	testkit.Check(t, r.Accept(t.Context()))
	testkit.Check(t, r.CheckHint(t.Context(), 0, 2, explained(false)))
	if !testkit.Must(r.Accepted(t.Context(), 0, 2))(t) {
		t.Fatal("the accepted loss is forgotten")
	}
}
