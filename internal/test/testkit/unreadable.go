package testkit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/scheduler"
)

// RecordText returns a record's body as text that can be searched: its document as a line of JSON, and then its data.
// A body that cannot be read comes back as it is.
func RecordText(body []byte) string {
	document, data, err := record.Decode(body)
	if err != nil {
		return string(body)
	}
	line, err := document.Text()
	if err != nil {
		return string(body)
	}
	return string(line) + "\n" + string(data)
}

// AppendDamaged appends, to a key that has a record, one that cannot be read. It has the wakes of the last.
func AppendDamaged(t testing.TB, js jetstream.JetStream, log *eventlog.Store, kind, key string) (seq uint64) {
	t.Helper()
	return AppendAltered(t, js, log, kind, key, func(body []byte) []byte { return body[:len(body)/4] })
}

// Damage is [AppendDamaged] on a scheduler's log.
func Damage(t testing.TB, s *scheduler.Scheduler, kind, key string) (seq uint64) {
	t.Helper()
	return AppendDamaged(t, engine.Of(s).Handles.JS, Engine(s), kind, key)
}

// AppendAltered appends an altered copy of a key's last record, with its wakes.
func AppendAltered(t testing.TB, js jetstream.JetStream, log *eventlog.Store, kind, key string, alter func(body []byte) []byte) (seq uint64) {
	t.Helper()
	last := Must(log.Last(t.Context(), kind, key))(t)
	stream := Must(js.Stream(t.Context(), log.Namespace().StreamName(fmt.Sprint("LOG_", last.Shard))))(t)
	msg := Must(stream.GetMsg(t.Context(), last.Seq))(t)
	altered := &nats.Msg{Subject: msg.Subject, Header: nats.Header{hint.Header: {msg.Header.Get(hint.Header)}}, Data: alter(msg.Data)}
	return Must(js.PublishMsg(t.Context(), altered))(t).Sequence
}

// AwaitTrouble waits until a scheduler's health fails with this text.
func AwaitTrouble(t testing.TB, s *scheduler.Scheduler, text string) {
	t.Helper()
	Eventually(t, "health says: "+text, func() bool { return strings.Contains(fmt.Sprint(s.Health(t.Context())), text) })
}
