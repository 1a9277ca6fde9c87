package due

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

// A cluster does not answer while the stream is between leaders, which is just when a new dispatcher surveys it.
func TestASurveyThatGetsNoAnswerAsksAgain(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	server, err := embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Sync: embedded.SyncInterval, Logger: logger})
	check(err)
	defer server.Close()
	ns, handles, err := broker.Open(ctx, server.JetStream(), "default", broker.Settings{Shards: 1}, logger)
	check(err)
	stream := Stream{Namespace: ns, JS: handles.JS, Due: handles.Due}
	check(stream.Put(ctx, []hint.Hint{{Name: "k.key"}}))

	// Requests with this prefix reach the broker, but for one.
	var loseNext atomic.Bool
	conn := server.JetStream().Conn()
	_, err = conn.Subscribe("lossy.>", func(request *nats.Msg) {
		if !loseNext.Swap(false) {
			_ = conn.PublishRequest(strings.Replace(request.Subject, "lossy", "$JS.API", 1), request.Reply, request.Data)
		}
	})
	check(err)
	lossy, err := jetstream.NewWithAPIPrefix(conn, "lossy")
	check(err)
	stream.Due, err = lossy.Stream(ctx, ns.StreamName("DUE"))
	check(err)
	loseNext.Store(true)

	survey, err := stream.Survey(ctx)
	check(err)
	if survey.Backlogs[Level{Queue: "k"}] != 1 {
		t.Fatalf("the backlogs are %v", survey.Backlogs)
	}
}
