package eventrule

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/source"
)

var (
	stored = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	sent   = stored.Add(-time.Minute)
)

const (
	head     = `"specversion":"1.0","id":"e1","source":"/shop","type":"order.placed"`
	sentText = "2030-01-01T11:59:00Z"
	big      = `{"n":12345678901234567890123}`
)

// message takes the names and values of its headers in turn.
func message(body string, headers ...string) source.Message {
	m := source.Message{Subject: "orders.eu", Data: []byte(body), StoredAt: stored, Header: map[string][]string{}}
	for i := 0; i < len(headers); i += 2 {
		m.Header[headers[i]] = []string{headers[i+1]}
	}
	return m
}

func binary(body string, headers ...string) source.Message {
	required := []string{"ce-specversion", "1.0", "Ce-Id", "e1", "CE-SOURCE", "/shop", "ce-type", "order.placed"}
	return message(body, append(required, headers...)...)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestCloudEventsAreReadInEveryForm(t *testing.T) {
	t.Parallel()
	fromSDK := event.New()
	fromSDK.SetID("e1")
	fromSDK.SetSource("/shop")
	fromSDK.SetType("order.placed")
	if err := fromSDK.SetData(event.ApplicationJSON, []byte(big)); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		m    source.Message
		data string
	}{
		"structured":      {message(`{` + head + `,"data":` + big + `}`), big},
		"with its type":   {message(`{`+head+`,"data":1}`, "Content-Type", "application/cloudevents+json; a=b"), "1"},
		"from the SDK":    {message(string(must(fromSDK.MarshalJSON()))), big},
		"with a BOM":      {message("\uFEFF{" + head + ",\r\n\"data\":" + big + "}\r\n"), big},
		"with nulls":      {message(`{` + head + `,"subject":null,"time":null,"data":null,"data_base64":null}`), ""},
		"a vendor's JSON": {message(`{` + head + `,"datacontenttype":"application/vnd.a+json","data":` + big + `}`), big},
		"text":            {message(`{` + head + `,"datacontenttype":"text/plain","data":"a\nb"}`), "a\nb"},
		"a JSON string":   {message(`{` + head + `,"data":"a"}`), `"a"`},
		"base64":          {message(`{` + head + `,"data_base64":"\/w=="}`), "\xff"},
		"binary":          {binary(big), big},
		"binary, nested":  {binary(`{"specversion":"x"}`), `{"specversion":"x"}`},
	} {
		e, err := FromMessage(c.m)
		equal(t, name+": error", err, nil)
		equal(t, name, fmt.Sprint(e.CloudEvent, e.Type, e.ID, e.Source), fmt.Sprint(true, "order.placed", "e1", "/shop"))
		equal(t, name+": data", string(e.Data), c.data)
		equal(t, name+": stamp", e.Stamp(), stored)
	}

	e := must(FromMessage(binary("", "ce-subject", "caf%C3%A9", "ce-time", sentText, "ce-share", "100%")))
	equal(t, "encoded headers", e.Subject+" "+e.Extensions["share"], "café 100%")
	equal(t, "time", e.Stamp(), sent)
	e = must(FromMessage(message(`{` + head + `,"sequence":12345678901234567890}`)))
	equal(t, "a large extension", e.Extensions["sequence"], "12345678901234567890")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOtherMessagesArePlain(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		``, `not JSON`, `{"type":"order.paid","id":"1","source":"web","time":"noon"}`, `{"a":{"specversion":"1.0"}}`,
	} {
		e, err := FromMessage(message(body))
		equal(t, body, fmt.Sprintf("%v %t %s %s", err, e.CloudEvent, e.Type, e.Data), "<nil> false orders.eu "+body)
	}
}

func scheduling(kind, pattern string, change func(*command.Command)) Rule {
	return Rule{Kind: kind, Event: pattern, Make: func(Event) (command.Command, bool, error) {
		c := command.Command{Operation: command.Schedule, Key: "k", When: rules.After(time.Hour)}
		if change != nil {
			change(&c)
		}
		return c, true, nil
	}}
}

func TestMalformedCloudEventsAreSetAsideWithoutTheirText(t *testing.T) {
	t.Parallel()
	all := []Rule{scheduling("a", "other", nil), scheduling("a", ">", nil), scheduling("b", "other", nil)}
	for cause, m := range map[string]source.Message{
		"no id":             message(`{"specversion":"1.0","source":"/","type":"order.placed"}`),
		"no source":         message("", "ce-specversion", "1.0", "ce-id", "1", "ce-type", "order.placed"),
		"id is not a":       message(`{"specversion":"1.0","id":7,"source":"/","type":"order.placed"}`),
		"specversion is":    message("", "ce-type", "order.placed"),
		"neither 1.0":       message(`{"specversion":"secret"}`),
		"time is not":       binary("", "ce-time", "secret"),
		"not a JSON object": message(`{` + head + `,"data":{"secret`),
		"is not base64":     message(`{` + head + `,"data_base64":1}`),
		"both data":         message(`{` + head + `,"data":"secret","data_base64":"AA=="}`),
		"a batch":           message(`[]`, "content-type", "application/cloudevents-batch+json"),
	} {
		made := Translate(all, "orders", m)
		if len(made.Commands) > 0 || len(made.Unusable) != 2 {
			t.Fatalf("%s: got %+v, want it set aside once for each kind", cause, made)
		}
		if text := made.Unusable[0].Cause.Error(); !strings.Contains(text, cause) || strings.Contains(text, "secret") {
			t.Errorf("got the cause %q, want %q and none of the event's text", text, cause)
		}
	}
}

func TestPatterns(t *testing.T) {
	t.Parallel()
	for pattern, want := range map[string]string{
		"a": "a", "a.b": "a.b", "*": "a", "a.*": "a.b", "*.b": "a.b", "a.>": "a.b a.b.c", ">": "a a.b a.b.c ab.c",
	} {
		var got []string
		for _, eventType := range []string{"a", "a.b", "a.b.c", "ab.c"} {
			if matches(pattern, eventType) {
				got = append(got, eventType)
			}
		}
		equal(t, pattern, strings.Join(got, " "), want)
		equal(t, pattern, checkPattern(pattern), nil)
	}
	for _, pattern := range []string{"", "a.", ".a", "a..b", "a*", "a.>.b", "a.b>", "a.b, a.c"} {
		if _, refused := errors.AsType[*action.InputError](scheduling("a", pattern, nil).Check()); !refused {
			t.Errorf("the pattern %q is not refused", pattern)
		}
	}
}

func TestStampsAndTraces(t *testing.T) {
	t.Parallel()
	own := sent.Add(-time.Hour)
	plain := []Rule{scheduling("a", ">", nil)}
	stamping := []Rule{scheduling("a", ">", func(c *command.Command) { c.IssuedAt = own })}
	timed := binary("", "ce-time", sentText, "ce-traceparent", "of the event", "traceparent", "of the message")
	equal(t, "the rule's", Translate(stamping, "s", timed).Commands[0].IssuedAt, own)
	equal(t, "the event's", Translate(plain, "s", timed).Commands[0].IssuedAt, sent)
	equal(t, "the stream's", Translate(plain, "s", message("")).Commands[0].IssuedAt, stored)

	equal(t, "trace", Translate(plain, "s", timed).Commands[0].TraceParent, "of the event")
	equal(t, "trace", Translate(plain, "s", message("", "Traceparent", "header")).Commands[0].TraceParent, "header")
}

func TestAnEventWithNoTimeNamesItsActions(t *testing.T) {
	t.Parallel()
	two := []Rule{scheduling("a", "order.*", nil), scheduling("a", "order.*", nil)}
	first := Translate(two, "orders", binary("")).Commands
	copied := binary("")
	copied.StoredAt = stored.Add(time.Minute)
	second := Translate(append([]Rule{scheduling("a", "other", nil)}, two...), source.HTTP, copied).Commands
	another := Translate(two, "orders", binary("", "Ce-Id", "e2")).Commands
	if first[0].ID == first[1].ID || first[0].ID == another[0].ID {
		t.Errorf("two rules or two events share the id %q", first[0].ID)
	}
	equal(t, "the ids of a copy", second[0].ID+second[1].ID, first[0].ID+first[1].ID)

	idOf := func(m source.Message, change func(*command.Command)) string {
		return Translate([]Rule{scheduling("a", ">", change)}, "s", m).Commands[0].ID
	}
	equal(t, "with a time", idOf(binary("", "ce-time", sentText), nil), "")
	equal(t, "a plain message", idOf(message(""), nil), "")
	equal(t, "the rule's own", idOf(binary(""), func(c *command.Command) { c.ID = "own" }), "own")
	equal(t, "a cancel", idOf(binary(""), func(c *command.Command) { c.Operation = command.Cancel }), "")
	series := func(c *command.Command) { c.Recurrence = &rules.Recurrence{Every: time.Hour} }
	equal(t, "a series", idOf(binary(""), series), "")
}

func TestARuleThatFailsLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]func(*command.Command){
		"use debounce":       func(c *command.Command) { c.Mode = action.ModeKeep },
		"key must be":        func(c *command.Command) { c.Key = "" },
		"zero time":          func(c *command.Command) { c.Stamped = true },
		"panicked":           func(*command.Command) { panic("secret") },
		"index out of range": func(c *command.Command) { c.Payload = json.RawMessage{c.Payload[0]} },
	} {
		made := Translate([]Rule{scheduling("a", ">", change), scheduling("b", ">", nil)}, "s", binary(""))
		if len(made.Unusable) != 1 || len(made.Commands) != 1 {
			t.Fatalf("%s: got %+v, want one command and one cause", cause, made)
		}
		equal(t, "kinds", made.Unusable[0].Kind+made.Commands[0].Kind, "ab")
		if text := made.Unusable[0].Cause.Error(); !strings.Contains(text, cause) || strings.Contains(text, "secret") {
			t.Errorf("got the cause %q, want %q", text, cause)
		}
	}
}

func TestEachKindOfASourceGetsItsOwnRules(t *testing.T) {
	t.Parallel()
	all := []Rule{scheduling("a", ">", nil), scheduling("b", ">", nil), scheduling("a", ">", nil), scheduling("c", ">", nil)}
	all[1].Source, all[2].Source, all[3].Source = "orders", "other", "other"
	var got []string
	for _, spec := range Specs("orders", "ORDERS", true, all) {
		for _, c := range spec.Translate(message("")).Commands {
			got = append(got, spec.Kind+c.Kind)
		}
	}
	equal(t, "commands", strings.Join(got, " "), "aa bb")
}

func TestOnlyAPatternThatAsksForThemTakesASubscriptionsEvents(t *testing.T) {
	for pattern, want := range map[string]bool{
		">": false, "*.*.*": false, "*.close.>": false, "unless.>": true, "unless.*.TaskCompleted": true,
	} {
		if got := Matches(pattern, "unless.close.TaskCompleted"); got != want {
			t.Errorf("%s: got %t", pattern, got)
		}
	}
}
