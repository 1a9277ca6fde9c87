package subscription_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go/jetstream"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/subscription"
)

const (
	secret = "whsec_c3Vic2NyaXB0aW9uIHRlc3Q="
	oddKey = ` Nats-Msg-Id: "é" 100% <a>\/+ `
)

func TestChosenEventsArriveAsSignedCloudEvents(t *testing.T) {
	t.Parallel()
	p, r := open(t, newBroker(t), 2), newReceiver(t, nil)
	p.add(subscription.Config{
		Name: "crm", Kinds: []string{"mail"}, Types: []action.EventType{action.TaskCancelled},
		Webhook: r.url, Secret: secret,
	})
	p.run()
	other := testkit.Must(scheduler.Define[string](p.Scheduler, "other"))(t)
	testkit.Must(other.Schedule(t.Context(), "k", "", scheduler.After(time.Hour)))(t)
	testkit.Must(other.Cancel(t.Context(), "k"))(t)
	p.schedule(oddKey, scheduler.ID("first"))
	testkit.Must(p.mail.Cancel(t.Context(), oddKey, scheduler.Reason("changed my mind")))(t)
	p.awaitSent()
	r.expect(t, oddKey+" TaskCancelled")

	got := r.all()[0]
	testkit.Check(t, testkit.Must(standardwebhooks.NewWebhook(secret))(t).Verify(got.body, got.header))
	if got.Type() != "unless.mail.TaskCancelled" || got.Source() != "/unless/default" {
		t.Errorf("the type is %s, and the source %s", got.Type(), got.Source())
	}
	if got.header.Get("Webhook-Id") != got.ID() || !got.Time().Equal(got.data.Event.At) {
		t.Errorf("the id or the time differs in %s, with %v", got.body, got.header)
	}
	var attributes struct{ Subject string }
	testkit.Check(t, json.Unmarshal(got.body, &attributes))
	if attributes.Subject != oddKey {
		t.Errorf("the subject is %q", attributes.Subject)
	}
	shown := got.data.Action
	if got.data.Event.Reason != "changed my mind" || shown.ID != "first" || shown.State != action.StateCancelled {
		t.Errorf("the data is %s", got.Data())
	}
	if strings.Contains(string(got.body), "private") {
		t.Errorf("the payload is in %s", got.body)
	}
}

func TestANewSubscriptionBeginsAtAddUnlessItAsksForTheStart(t *testing.T) {
	t.Parallel()
	js, fresh, whole := newBroker(t), newReceiver(t, nil), newReceiver(t, nil)
	first := open(t, js, 2)
	first.schedule("old")
	first.add(subscription.Config{Name: "fresh", Webhook: fresh.url})
	first.schedule("new")

	// The first process never ran, and the beginning that it fixed holds for the next.
	next := open(t, js, 2)
	next.add(subscription.Config{Name: "fresh", Webhook: fresh.url})
	next.run()
	next.add(subscription.Config{Name: "whole", Webhook: whole.url, FromStart: true})
	next.awaitSent()
	fresh.expect(t, "new TaskScheduled")
	whole.expect(t, "old TaskScheduled", "new TaskScheduled")
}

func TestTwoSubscriptionsPublishAnOddKeyToOneStream(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	stream := testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.*"}}))(t)
	p := open(t, js, 1)
	p.add(subscription.Config{Name: "a", Subject: "out.a", RequireStream: true})
	p.add(subscription.Config{Name: "b", Subject: "out.b"})
	p.run()
	p.schedule(oddKey)
	p.awaitSent()

	for _, subject := range []string{"out.a", "out.b"} {
		msg := testkit.Must(stream.GetLastMsgForSubject(t.Context(), subject))(t)
		var got event.Event
		testkit.Check(t, json.Unmarshal(msg.Data, &got))
		if got.Type() != "unless.mail.TaskScheduled" || msg.Header.Get("Content-Type") != event.ApplicationCloudEventsJSON {
			t.Errorf("%s has %s, with %v", subject, msg.Data, msg.Header)
		}
		header := msg.Header.Get("Unless-Key")
		if key, _ := url.PathUnescape(header); key != oddKey || strings.Contains(header, "Nats-") {
			t.Errorf("the key's header is %q", header)
		}
		if !strings.HasPrefix(msg.Header.Get(jetstream.MsgIDHeader), got.ID()) {
			t.Errorf("the message's id is not made from the event's: %v", msg.Header)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	t.Parallel()
	const hook = "http://127.0.0.1:1"
	p := open(t, newBroker(t), 1)
	p.add(subscription.Config{Name: "taken", Webhook: hook})
	for _, c := range []struct {
		field  string
		config subscription.Config
	}{
		{"name", subscription.Config{Name: "a.b", Webhook: hook}},
		{"name", subscription.Config{Name: "taken", Webhook: hook}},
		{"a target", subscription.Config{Name: "a"}},
		{"subject", subscription.Config{Name: "a", Webhook: hook, Subject: "out"}},
		{"subject", subscription.Config{Name: "a", Subject: "unless.default.x"}},
		{"secret", subscription.Config{Name: "a", Subject: "out", Secret: secret}},
		{"secret", subscription.Config{Name: "a", Webhook: hook, Secret: "!"}},
		{"require_stream", subscription.Config{Name: "a", Webhook: hook, RequireStream: true}},
		{"types", subscription.Config{Name: "a", Webhook: hook, Types: []action.EventType{}}},
		{"types", subscription.Config{Name: "a", Webhook: hook, Types: []action.EventType{"completed"}}},
		{"kinds", subscription.Config{Name: "a", Webhook: hook, Kinds: []string{}}},
		{"kinds", subscription.Config{Name: "a", Webhook: hook, Kinds: []string{"*"}}},
		{"concurrency", subscription.Config{Name: "a", Webhook: hook, Concurrency: -1}},
		{"max_backoff", subscription.Config{Name: "a", Webhook: hook, MinBackoff: time.Hour, MaxBackoff: time.Second}},
	} {
		err := subscription.Add(t.Context(), p.Scheduler, c.config)
		if refused, ok := errors.AsType[*action.InputError](err); !ok || refused.Field != c.field {
			t.Errorf("%+v: got %v, want %s to be refused", c.config, err, c.field)
		}
	}
}

func TestRetryAfterTakesThePlaceOfTheBackoff(t *testing.T) {
	t.Parallel()
	ids := make(chan string, 2)
	r := newReceiver(t, func(got request, answer http.Header) int {
		ids <- got.ID()
		if len(ids) == 2 {
			return http.StatusOK
		}
		answer.Set("Retry-After", "1")
		return http.StatusTooManyRequests
	})
	p := open(t, newBroker(t), 1)
	p.add(subscription.Config{Name: "crm", Webhook: r.url, MinBackoff: time.Hour})
	p.run()
	p.schedule("k")
	r.await(t, 1)
	if first, second := <-ids, <-ids; first != second {
		t.Errorf("the tries have the ids %s and %s", first, second)
	}
}

func TestACompletionHasItsOutputWhereTheKeyIsKnown(t *testing.T) {
	t.Parallel()
	js, knowing, keyless := newBroker(t), newReceiver(t, nil), newReceiver(t, nil)
	keys := testkit.Must(encryption.ParseKeys("a:" + strings.Repeat("A", 43) + "="))(t)
	codec := testkit.Must(encryption.NewAESGCM(keys...))(t)
	p := wrap(t, testkit.Scheduler(t, js, scheduler.Config{Shards: 1, Codec: codec}))
	testkit.Check(t, p.mail.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		return job.SetOutput(json.RawMessage(`{"message_id":12345678901234567890}`))
	}))
	config := subscription.Config{Name: "knowing", Webhook: knowing.url, FromStart: true}
	config.Types = []action.EventType{action.TaskStarted, action.TaskCompleted}
	p.add(config)
	stop := p.run()
	testkit.Must(p.mail.Schedule(t.Context(), "k", "private", scheduler.After(0)))(t)
	got := knowing.await(t, 2)
	if got[0].data.Output != nil || string(got[1].data.Output) != `{"message_id":12345678901234567890}` {
		t.Errorf("the start has %s, and the completion %s", got[0].Data(), got[1].Data())
	}
	stop()

	other := open(t, js, 1)
	config.Name, config.Webhook = "keyless", keyless.url
	other.add(config)
	other.run()
	if done := keyless.await(t, 2)[1]; done.data.Output != nil || !done.data.Encrypted {
		t.Errorf("without the key, the completion has %s", done.Data())
	}
}
