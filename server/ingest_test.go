package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

const ingestPath = "/v1/ingest"

// orderRules add an action on order.placed, and cancel it on order.paid. The key is the event's subject.
func (r *rig) orderRules(name string) []ingest.Rule {
	type item = scheduler.Item[json.RawMessage]
	kind := testkit.Must(scheduler.Define[json.RawMessage](r.server.scheduler, name, scheduler.Mode(action.ModeAdd)))(r.t)
	return []ingest.Rule{
		ingest.Schedule(kind, "order.placed", func(e ingest.Event[json.RawMessage]) (item, error) {
			if len(e.Header["Authorization"]) > 0 {
				return item{}, errors.New("the rule sees the token")
			}
			return item{Key: e.Subject, Payload: e.Data, When: scheduler.After(time.Hour)}, nil
		}),
		ingest.Cancel(kind, "order.paid", func(e ingest.Event[struct{}]) (ingest.Target, error) {
			return ingest.Target{Key: e.Subject}, nil
		}),
	}
}

func ingestRig(t *testing.T) *rig {
	r := newRig(t, Config{}, atRoot)
	testkit.Check(t, r.server.Reload(Config{Rules: r.orderRules("close")}))
	return r
}

func cloudEvent(id, eventType, subject string) string {
	return fmt.Sprintf(`{"specversion":"1.0","source":"/shop","id":%q,"type":%q,"subject":%q}`, id, eventType, subject)
}

func batchOf(events ...string) string { return "[" + strings.Join(events, ",") + "]" }

// summary has a word for each event.
func summary(answer wire.IngestResult) string {
	return strings.Join(showAll(answer.Events, func(e wire.EventResult) string {
		if !e.Matched {
			return "unmatched"
		}
		return strings.Join(showAll(e.Results, func(r wire.RuleResult) string {
			if r.SetAside != "" {
				return r.Kind + ":aside"
			}
			return r.Kind + ":" + string(r.Outcome)
		}), "+")
	}), " ")
}

func TestIngestTakesEveryMode(t *testing.T) {
	t.Parallel()
	r := ingestRig(t)
	send := func(body string, headers ...string) string {
		t.Helper()
		return summary(decoded[wire.IngestResult](r, r.do(http.MethodPost, ingestPath, body, headers...), http.StatusOK))
	}
	const data = `[12345678901234567890123, 1.0]`
	binary := []string{
		"ce-specversion", "1.0", "ce-id", "1", "ce-source", "/shop", "ce-type", "order.placed", "ce-subject", "a",
		"Content-Type", "application/json",
	}
	equal(t, "binary", send(data, binary...), "close:scheduled")
	equal(t, "payload", string(r.timeline("close", "a").Actions[0].Payload), data)
	r.Advance(time.Minute)
	again := cloudEvent("1", "order.placed", "a")
	equal(t, "structured", send(again, "Content-Type", structuredType+"; charset=utf-8"), "close:duplicate")
	equal(t, "as curl sends it", send("\uFEFF"+again, "Content-Type", "application/x-www-form-urlencoded"), "close:duplicate")

	batch := batchOf(
		cloudEvent("2", "order.paid", "a"), cloudEvent("3", "order.placed", "a"), cloudEvent("4", "order.sent", "a"),
		cloudEvent("5", "order.placed", ""), cloudEvent("", "order.placed", "b"), `7`,
	)
	equal(t, "batch", send(batch, "Content-Type", "application/cloudevents-batch+json"),
		"close:cancelled close:scheduled unmatched close:aside close:aside close:aside")
	equal(t, "an empty batch", send(`[]`), "")

	posted := get[wire.Stats](r, "/v1/stats").Sources[0]
	equal(t, "stats", fmt.Sprintf("%s %s %d", posted.Source, posted.Kind, posted.SetAside), "http close 3")
	if oldest := posted.Recent[2]; oldest.ID != "5" || !strings.HasPrefix(oldest.Cause, "key must be") {
		t.Errorf("got %+v, want the event with no key", oldest)
	}
}

func TestIngestRefusals(t *testing.T) {
	t.Parallel()
	r := ingestRig(t)
	send := func(body string, headers ...string) answer {
		return r.do(http.MethodPost, ingestPath, body, headers...)
	}
	good := cloudEvent("1", "order.placed", "a")
	r.refused(send(`{"type":"order.placed"}`), http.StatusBadRequest, "body", "not a CloudEvent")
	r.refused(send(cloudEvent("", "order.placed", "a")), http.StatusBadRequest, "", "has no id")
	r.refused(send("["+good), http.StatusBadRequest, "body", "not valid JSON")
	r.refused(send(good, "Content-Type", "application/cloudevents-batch+json"), http.StatusBadRequest, "body", "array")
	tooMany := "[" + strings.Repeat(good+",", wire.MaxBatchItems) + good + "]"
	r.refused(send(tooMany), http.StatusRequestEntityTooLarge, "", "too many events")
	r.refused(send(good, "Origin", "https://elsewhere.example"), http.StatusForbidden, "", "Origin")
	equal(t, "actions", len(r.timeline("close", "a").Actions), 0)

	if err := r.server.Reload(Config{Rules: []ingest.Rule{{}}}); err == nil {
		t.Error("a reload takes a rule that is not valid")
	}
	equal(t, "after a refused reload", send(good).status, http.StatusOK)
	testkit.Check(t, r.server.Reload(Config{}))
	r.refused(send(good), http.StatusNotFound, "", "no rule")
}

func TestIngestAsksForARepeatWhileAKeyIsFull(t *testing.T) {
	t.Parallel()
	r := ingestRig(t)
	var filling []string
	for i := range 64 {
		filling = append(filling, cloudEvent(fmt.Sprint(i), "order.placed", "full"))
	}
	post[wire.IngestResult](r, ingestPath, batchOf(filling...))
	r.Advance(time.Second)
	batch := batchOf(cloudEvent("other", "order.placed", "other"), cloudEvent("last", "order.placed", "full"))
	got := r.do(http.MethodPost, ingestPath, batch)
	r.refused(got, http.StatusServiceUnavailable, "", `"last" failed for the kind close: key already has 64`)
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")

	post[wire.IngestResult](r, ingestPath, cloudEvent("paid", "order.paid", "full"))
	r.Advance(time.Second)
	equal(t, "the repeat", summary(post[wire.IngestResult](r, ingestPath, batch)), "close:duplicate close:scheduled")
}

func TestLimitedTokenNeitherUsesNorSeesTheRulesOfOtherKinds(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	config := Config{Token: "admin", Rules: append(r.orderRules("mine"), r.orderRules("theirs")...)}
	for _, kind := range []string{"mine", "ruleless"} {
		config.Tokens = append(config.Tokens, Token{Name: kind, Secret: kind, Roles: []Role{RoleAdmin}, Kinds: []string{kind}})
	}
	testkit.Check(t, r.server.Reload(config))
	batch := batchOf(cloudEvent("1", "order.placed", "a"), `{}`)
	equal(t, "limited", summary(okAs[wire.IngestResult](r, "mine", ingestPath, batch)), "mine:scheduled mine:aside")
	equal(t, "not limited", summary(okAs[wire.IngestResult](r, "admin", ingestPath, batch)),
		"mine:duplicate+theirs:scheduled mine:aside+theirs:aside")
	equal(t, "one event", summary(okAs[wire.IngestResult](r, "mine", ingestPath, cloudEvent("2", "order.placed", "b"))),
		"mine:scheduled")
	r.refused(r.as("ruleless", ingestPath, batch), http.StatusForbidden, "", "none of those has a rule")
	equal(t, "all sources", len(okAs[wire.Stats](r, "admin", "/v1/stats", "").Sources), 2)
	equal(t, "its own sources", len(okAs[wire.Stats](r, "mine", "/v1/stats", "").Sources), 1)
}

// readOrders gives the rig a source, with one event that is set aside.
func (r *rig) readOrders(eventID string) {
	js, ctx := r.JetStream(), r.t.Context()
	testkit.Must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}}))(r.t)
	orders := ingest.Source{Name: "orders", Stream: "ORDERS"}
	testkit.Check(r.t, ingest.AddSource(ctx, r.Scheduler(), orders, r.orderRules("close")...))
	testkit.Must(js.Publish(ctx, "orders", []byte(cloudEvent(eventID, "order.placed", ""))))(r.t)
	r.Advance(0)
}

func TestStatsShowASource(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.readOrders("e1")
	s := get[wire.Stats](r, "/v1/stats").Sources[0]
	equal(t, "source", fmt.Sprintf("%s %s %s %d %d", s.Source, s.Stream, s.Kind, s.Unread, s.SetAside), "orders ORDERS close 0 1")
	equal(t, "event", fmt.Sprintf("%d %s %s", s.Recent[0].Seq, s.Recent[0].Type, s.Recent[0].ID), "1 order.placed e1")
}
