package testkit

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/scheduler"
)

// AppendAltered appends a copy of a key's last record, with its wakes, in which
// the first from is replaced by to. It stands for a write of a later release, or for damage.
func AppendAltered(t testing.TB, js jetstream.JetStream, log *eventlog.Store, kind, key, from, to string) (seq uint64) {
	t.Helper()
	last := Must(log.Last(t.Context(), kind, key))(t)
	stream := Must(js.Stream(t.Context(), log.Namespace().StreamName(fmt.Sprint("LOG_", last.Shard))))(t)
	msg := Must(stream.GetMsg(t.Context(), last.Seq))(t)
	if !bytes.Contains(msg.Data, []byte(from)) {
		t.Fatalf("the record lacks %s: %s", from, msg.Data)
	}
	return Must(js.PublishMsg(t.Context(), &nats.Msg{
		Subject: msg.Subject, Header: nats.Header{hint.Header: {msg.Header.Get(hint.Header)}},
		Data: bytes.Replace(msg.Data, []byte(from), []byte(to), 1),
	}))(t).Sequence
}

// AppendNewer appends a record of a later format to a key that has a record.
func AppendNewer(t testing.TB, s *scheduler.Scheduler, kind, key string) (seq uint64) {
	t.Helper()
	return AppendAltered(t, engine.Of(s).Handles.JS, Engine(s), kind, key, `"v":3`, `"v":99`)
}

// AwaitTrouble waits until a scheduler's health fails with this text.
func AwaitTrouble(t testing.TB, s *scheduler.Scheduler, text string) {
	t.Helper()
	Eventually(t, "health says: "+text, func() bool { return strings.Contains(fmt.Sprint(s.Health(t.Context())), text) })
}
