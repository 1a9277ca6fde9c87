package deliver_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

func publish(t *testing.T, js jetstream.JetStream, config deliver.SubjectConfig, key string) error {
	t.Helper()
	config.Subject = "holds.expired"
	return testkit.Must(deliver.Subject(js, config))(t)(t.Context(), newJob(key))
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestAStreamKeepsOneCopyOfARepeatedDelivery(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	stream := testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "HOLDS", Subjects: []string{"holds.>"}}))(t)
	keys := []string{"res-42", "Nats-Msg-IdNats-Msg-Id", "a\r\nNats-Rollup: all"}
	for _, key := range keys {
		// Headers are written in a random order, and only some orders could hide the id.
		for range 20 {
			testkit.Check(t, publish(t, js, deliver.SubjectConfig{RequireStream: true}, key))
		}
	}
	if n := testkit.Must(stream.Info(t.Context()))(t).State.Msgs; n != uint64(len(keys)) {
		t.Fatalf("the stream has %d messages, want %d", n, len(keys))
	}
	for i, key := range keys {
		msg := testkit.Must(stream.GetMsg(t.Context(), uint64(i+1)))(t)
		if got := testkit.Must(url.PathUnescape(msg.Header.Get("Unless-Key")))(t); got != key || string(msg.Data) != payload {
			t.Errorf("got key %q with %q", got, msg.Data)
		}
	}
}

func TestAStreamThatRefusesIsAnErrorEvenWithASubscriber(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "HOLDS", Subjects: []string{"holds.>"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}))(t)
	testkit.Must(js.Conn().SubscribeSync("holds.>"))(t)
	testkit.Check(t, publish(t, js, deliver.SubjectConfig{}, "a"))
	checkError(t, publish(t, js, deliver.SubjectConfig{}, "b"), "maximum messages")
}

// answer makes a subscriber that gives every message this answer, and passes on the messages.
func answer(t *testing.T, js jetstream.JetStream, reply nats.Msg) <-chan *nats.Msg {
	heard := make(chan *nats.Msg, 100)
	testkit.Must(js.Conn().Subscribe("holds.*", func(msg *nats.Msg) {
		heard <- msg
		_ = msg.RespondMsg(&nats.Msg{Header: reply.Header, Data: reply.Data})
	}))(t)
	return heard
}

func TestWithoutAStreamADeliveryNeedsASubscribersAnswer(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	checkError(t, publish(t, js, deliver.SubjectConfig{}, "a"), "no stream or subscriber listens")

	testkit.Must(js.Conn().SubscribeSync("holds.>"))(t)
	brief := deliver.SubjectConfig{Timeout: 100 * time.Millisecond}
	checkError(t, publish(t, js, brief, "only watched"), "no answer within 100ms")

	heard := answer(t, js, nats.Msg{})
	checkError(t, publish(t, js, deliver.SubjectConfig{RequireStream: true}, "b"), "no stream stores")
	testkit.Check(t, publish(t, js, deliver.SubjectConfig{}, "c"))
	if msg := testkit.Receive(t, heard); msg.Header.Get("Unless-Key") != "c" || string(msg.Data) != payload {
		t.Fatalf("got %v with %q", msg.Header, msg.Data)
	}
}

func TestAnAnswerThatReportsAnErrorIsNoDelivery(t *testing.T) {
	t.Parallel()
	for want, reply := range map[string]nats.Msg{
		`error code "500"`: {Header: nats.Header{"Nats-Service-Error": {"down"}, "Nats-Service-Error-Code": {"500"}}},
		// A stream of another account is not found, so its refusal comes as a subscriber's answer would.
		"maximum messages": {Data: []byte(`{"stream":"FAR","error":{"code":503,"err_code":10077,"description":"maximum messages"}}`)},
	} {
		js := testkit.Broker(t, embedded.Config{}).JetStream()
		answer(t, js, reply)
		checkError(t, publish(t, js, deliver.SubjectConfig{}, "a"), want)
	}
}

func TestASubscribersAnswerDoesNotSpeakForAStream(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	config := jetstream.StreamConfig{Name: "HOLDS", Subjects: []string{"holds.>"}, NoAck: true}
	testkit.Must(js.CreateStream(t.Context(), config))(t)
	answer(t, js, nats.Msg{})
	checkError(t, publish(t, js, deliver.SubjectConfig{Timeout: 100 * time.Millisecond}, "a"), "no answer within 100ms")

	config.NoAck = false
	testkit.Must(js.UpdateStream(t.Context(), config))(t)
	for range 20 {
		testkit.Check(t, publish(t, js, deliver.SubjectConfig{}, "b"))
	}
}

func TestAPublishThatIsNotPermittedIsNoDelivery(t *testing.T) {
	t.Parallel()
	user := &server.User{Username: "app", Password: "app", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"holds.>"}}}}
	broker := testkit.Must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Users: []*server.User{user}}))(t)
	broker.Start()
	defer broker.WaitForShutdown()
	defer broker.Shutdown()
	if !broker.ReadyForConnections(testkit.Patience) {
		t.Fatal("the broker did not start")
	}
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn := testkit.Must(nats.Connect("", nats.InProcessServer(broker), nats.UserInfo("app", "app"), nats.Timeout(testkit.Patience), quiet))(t)
	defer conn.Close()
	testkit.Must(conn.SubscribeSync("holds.>"))(t)
	for range 2 {
		if err := publish(t, testkit.Must(jetstream.New(conn))(t), deliver.SubjectConfig{}, "a"); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestAStreamThatDoesNotAcknowledgeIsNoDelivery(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "HOLDS", Subjects: []string{"holds.>"}, NoAck: true}))(t)
	checkError(t, publish(t, js, deliver.SubjectConfig{Timeout: 100 * time.Millisecond}, "a"), "no answer within 100ms")
}

func TestSubjectRefusesABadConfig(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	for _, subject := range []string{"", "a b", "a\r\n", "a..b", ".a", "a.*", "a.>", "\xff", "$JS.API.INFO", "unless.default.log.0.x", strings.Repeat("a", 1025)} {
		_, err := deliver.Subject(js, deliver.SubjectConfig{Subject: subject})
		checkRefused(t, err, "subject")
	}
	_, err := deliver.Subject(js, deliver.SubjectConfig{Subject: "a", Timeout: -1})
	checkRefused(t, err, "timeout")
	_, err = deliver.Subject(nil, deliver.SubjectConfig{Subject: "a"})
	checkRefused(t, err, "JetStream")
}

func TestASubjectIsToldTheTenant(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	heard := answer(t, js, nats.Msg{})
	job := newJob("k")
	job.Tenant = "a\r\nNats-Rollup: all"
	testkit.Check(t, testkit.Must(deliver.Subject(js, deliver.SubjectConfig{Subject: "holds.expired"}))(t)(t.Context(), job))
	if got := testkit.Receive(t, heard).Header; got.Get("Unless-Tenant") != "a%0D%0ANats%2DRollup:%20all" {
		t.Errorf("got %v", got)
	}
}
