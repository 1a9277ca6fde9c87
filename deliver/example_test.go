package deliver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

func ExampleWebhook() {
	expire, _, stop := start()
	defer stop()

	verifier := must(standardwebhooks.NewWebhook(secret))
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || verifier.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Println(r.Header.Get("Idempotency-Key"), string(body))
	}))
	defer receiver.Close()

	handler, err := deliver.Webhook(deliver.WebhookConfig{URL: receiver.URL, Secret: secret})
	check(err)
	check(expire.Handle(handler, scheduler.Rate(20, time.Second)))

	fire(expire)
	// Output:
	// expire:res-42:2020-01-01T10:15:00Z {"seat":"12A"}
	// completed
}

func ExampleSubject() {
	expire, js, stop := start()
	defer stop()
	ctx := context.Background()
	stream := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "HOLDS", Subjects: []string{"holds.>"}}))

	handler, err := deliver.Subject(js, deliver.SubjectConfig{Subject: "holds.expired", RequireStream: true})
	check(err)
	check(expire.Handle(handler))

	fire(expire)
	msg := must(stream.GetLastMsgForSubject(ctx, "holds.expired"))
	fmt.Println(msg.Header.Get("Unless-Key"), string(msg.Data))
	// Output:
	// completed
	// res-42 {"seat":"12A"}
}

// start runs a scheduler on a broker of its own.
func start() (expire *scheduler.Kind[json.RawMessage], js jetstream.JetStream, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "unless"))
	broker := must(embedded.Start(ctx, embedded.Config{Dir: dir, Sync: embedded.SyncInterval}))
	s := must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{}))
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	return must(scheduler.Define[json.RawMessage](s, "expire")), broker.JetStream(), func() {
		cancel()
		check(<-stopped)
		check(broker.Close())
		check(os.RemoveAll(dir))
	}
}

// fire schedules an action in the past, and prints how it ends.
func fire(expire *scheduler.Kind[json.RawMessage]) {
	ctx, due := context.Background(), time.Date(2020, time.January, 1, 10, 15, 0, 0, time.UTC)
	made := must(expire.Schedule(ctx, "res-42", json.RawMessage(`{"seat":"12A"}`), scheduler.At(due)))
	fmt.Println(must(expire.Await(ctx, "res-42", made.Action.ID)).State)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
