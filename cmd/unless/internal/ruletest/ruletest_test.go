package ruletest

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

const (
	rules = `
[tokens.shop]
secret_env = "NOT_SET"
roles = ["read"]

[kinds.close]
webhook_file = "not-there"

[[kinds.close.on]]
event = "order.*"
when.type.1 = "placed"
do = "schedule"
key = "{data.order}"
after = "30m"
`
	cloudEvent = `{"specversion": "1.0", "id": "e1", "source": "/shop", "type": "order.placed", ` +
		`"time": "2030-01-02T10:00:00Z", "data": {"order": "é 1"}}`
	plain = `{"subject": "order.placed", "time": "2030-01-02T11:00:00+01:00", "data": {"order": 12345678901234567890}}`
)

func run(t *testing.T, config, events string, f Flags, asJSON bool) (output string, err error) {
	t.Helper()
	dir := t.TempDir()
	f.configPath = filepath.Join(dir, "unless.toml")
	path := filepath.Join(dir, "events")
	if err := errors.Join(os.WriteFile(f.configPath, []byte(config), 0o600), os.WriteFile(path, []byte(events), 0o600)); err != nil {
		t.Fatal(err)
	}
	var out, notes strings.Builder
	err = Run(t.Context(), &console.Console{Stdout: &out, Stderr: &notes, AsJSON: asJSON}, path, f)
	return out.String(), err
}

func TestEveryFormOfAFileGivesTheSameCommands(t *testing.T) {
	const want = `line 1: order.placed, id e1
  schedule close 'é 1': at 2030-01-02T10:30:00Z, issued_at 2030-01-02T10:00:00Z, payload {"order":"é 1"}
line 2: order.placed
  schedule close 12345678901234567890: at 2030-01-02T10:30:00Z, issued_at 2030-01-02T10:00:00Z, payload {"order":12345678901234567890}
2 events: 2 commands, 0 with no rule, 0 set aside
`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cloudEvent + "\r\n" + plain)
	for _, events := range []string{
		cloudEvent + "\n" + plain,
		"\uFEFF" + cloudEvent + "\r\n\uFEFF" + plain + "\r\n\r\n",
		"[" + cloudEvent + ",\n" + strings.ReplaceAll(plain, ", ", ",\n") + "\n]\n",
		"[" + cloudEvent + "]\n[" + plain + "]",
		wide,
	} {
		if got, err := run(t, rules, events, Flags{}, false); got != want || err != nil {
			t.Errorf("%q gave %v and\n%s", events, err, got)
		}
	}
}

func TestTheVerdict(t *testing.T) {
	const (
		other  = `{"subject": "order.shipped"}`
		broken = `{"subject": "order.placed", "data": "{\"id\": 1}"}`
	)
	for _, c := range []struct {
		config, events, source, want string
		declines                     bool
	}{
		{rules, plain + other, "", "matches no rule", false},
		{rules, other, "", "its when does not hold for type.1", true},
		{rules, other, "", "1 event: 0 commands, 1 with no rule", true},
		{rules, plain + broken, "", "set aside for close: key: data.order is missing", true},
		{rules, plain + `{"specversion": "1.0", "type": "a"}`, "", "set aside for close: the CloudEvent is malformed", true},
		{rules + "source = 'a'\n[sources.a]\nstream = 'A'", plain, "", "1 command", false},
		{rules + "source = 'a'\n[sources.a]\nstream = 'A'", plain, "a", "1 command", false},
		{rules + "source = 'a'\n[sources.a]\nstream = 'A'", plain, "http", "matches no rule", true},
	} {
		got, err := run(t, c.config, c.events, Flags{source: c.source}, false)
		if !strings.Contains(got, c.want) || (err != nil) != c.declines || err != nil && !errors.Is(err, exit.ErrDeclined) {
			t.Errorf("%s gave %v and\n%s", c.events, err, got)
		}
	}
}

func TestTheRestOfTheConfigurationIsCheckedToo(t *testing.T) {
	subscription := "[subscriptions.audit]\nwebhook_env = 'NOT_SET'\nsecret_env = 'NOT_SET'\ntypes = ['TaskComplete']"
	_, err := run(t, rules+subscription, plain, Flags{}, false)
	if err == nil || !strings.Contains(err.Error(), "subscriptions.audit: types") || strings.Contains(err.Error(), "_env") {
		t.Errorf("got %v", err)
	}
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	for events, want := range map[string]string{
		" \n":                                  "the file has no events",
		"{\"subject\": \"\xe9\"}":              "not text in UTF-8",
		plain + "\n\n{":                        "line 3: the JSON is cut short",
		"[" + plain + "\n":                     "line 2: the JSON is cut short",
		plain + "\n{subject: 1}":               "line 2: the event is not valid JSON",
		plain + "\n]":                          "line 2: the event is not valid JSON",
		"[" + plain + ",\nnull]":               "line 2: an event must be a JSON object",
		`{"type": "order.placed"}`:             `line 1: a CloudEvent needs "specversion"`,
		`{"data": 1}`:                          "line 1: a plain message needs a subject",
		`{"subject": "a", "time": 1}`:          "line 1: time must be an RFC 3339 time",
		`{"subject": "a", "headers": {"a":1}}`: "line 1: headers must be",
	} {
		if got, err := run(t, rules, events, Flags{}, false); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", events, err, want)
		}
	}
}

// Each option is a template of the field with its own name, so the request that is shown must equal the event's data.
func TestEveryOptionOfTheAPIPassesThroughARule(t *testing.T) {
	const stamp = `"issued_at": "2029-01-01T00:00:00Z"`
	tried := map[string][]string{}
	for _, c := range []struct{ do, data string }{
		{"schedule", `"key": "k", "at": "2030-01-01T00:00:00Z", "id": "i", "mode": "debounce", "grace": "1s", ` +
			`"start_within": "1h", "give_up_after": "1d", "max_wait": "1m", "tenant": "t", "tags": ["a", "b"], "payload": [1]`},
		{"schedule", `"key": "k", "cron": "0 9 * * MON", "tz": "Europe/Berlin", "until": "2031-01-01T00:00:00Z", ` +
			`"catch_up": "latest", "jitter": "1m", "payload": null`},
		{"schedule", `"key": "k", "rrule": "DTSTART:20300101T090000\nRRULE:FREQ=DAILY", "tz": "Europe/Berlin", "count": 3, ` +
			`"catch_up": "all", "payload": 1`},
		{"schedule", `"key": "k", "every": "1mo", "at": "2030-01-01T00:00:00Z", "catch_up": "all", "payload": "p"`},
		{"cancel", `"key": "k", "id": "i", "tenant": "t", "force": true, "reason": "r"`},
		{"schedule", `"key": "k", "at": "2030-01-01T00:00:00Z", "mode": "digest", "item": "x", "max_items": 5, "payload": 1`},
		{"schedule", `"key": "k", "at": "2030-01-01T09:00:00Z", "window": "08:00-20:00", "tz": "UTC", ` +
			`"priority": "high", "payload": 1`},
		{"cancel", `"key": "k", "item": "x"`},
		{"cancel", `"key": "k", "seal": true`},
		{"cancel_all", `"tag": "a", "force": true, "reason": "r"`},
		{"cancel_all", `"tenant": "t"`},
	} {
		data := "{" + c.data + ", " + stamp + "}"
		var want map[string]any
		if err := json.Unmarshal([]byte(data), &want); err != nil {
			t.Fatal(err)
		}
		config := "[[kinds.close.on]]\nevent = '>'\ndo = '" + c.do + "'\n"
		for name := range want {
			config += name + " = '{data." + name + "}'\n"
			tried[c.do] = append(tried[c.do], name)
		}
		want["kind"] = "close"
		output, err := run(t, config, `{"subject": "a", "time": "2029-06-01T00:00:00Z", "data": `+data+"}", Flags{}, true)
		if err != nil {
			t.Fatalf("%s gave %v\n%s", config, err, output)
		}
		var got struct {
			Events []struct {
				Commands []struct{ Request map[string]any }
			}
		}
		if json.Unmarshal([]byte(output), &got) != nil || !reflect.DeepEqual(got.Events[0].Commands[0].Request, want) {
			t.Errorf("%s gave %s", data, output)
		}
	}
	for do, request := range map[string]any{
		"schedule": wire.ScheduleRequest{}, "cancel": wire.CancelRequest{}, "cancel_all": wire.CancelAllRequest{},
	} {
		for field := range reflect.TypeOf(request).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			// A delay is shown as its fire time. A sequence has a template for each step, and a test of its own.
			if !slices.Contains(append(tried[do], "kind", "wait", "after", "sequence"), name) {
				t.Errorf("the option %s of %s is not tried", name, do)
			}
		}
	}
}
