package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// goodRule has four lines, so the header of a rule that follows it is on line 5.
const (
	goodRule  = "[[kinds.a.on]]\nevent = 'paid'\ndo = 'cancel'\nkey = '{data.order}'\n"
	header    = goodRule + "[[kinds.a.on]]\nevent = 'placed'\n"
	schedule  = header + "do = 'schedule'\nkey = '{id}'\n"
	cancel    = header + "do = 'cancel'\nkey = '{id}'\n"
	cancelAll = header + "do = 'cancel_all'\n"
	delayed   = schedule + "after = '1m'\n"
	orders    = "[sources.orders]\nstream = 'ORDERS'\n"
)

func TestEachMistakeInARuleHasItsLine(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{header, `line 5: kinds.a.on: do must be "schedule"`},
		{header + "do = 'erase'", "line 7: kinds.a.on: do must be"},
		{header + "do = 'cancel'", "line 5: kinds.a.on: key is missing"},
		{header + "do = 'cancel'\nkey = ''", "line 8: kinds.a.on: key is empty"},
		{header + "do = 'cancel'\nkey = 1", "line 8: kinds.a.on: key must be text, in quotes"},
		{header + "do = 'cancel'\nkey = '{order}'", "line 8: kinds.a.on: key is not a valid template"},
		{header + "do = 'cancel'\nkey = '{{data.order}}'", "line 8: kinds.a.on: key would be the same for every event"},
		{goodRule + strings.Replace(goodRule, "event = 'paid'", "", 1), "line 5: kinds.a.on: event is missing"},
		{goodRule + strings.Replace(goodRule, "paid", "a.>.b", 1), "line 6: kinds.a.on: event"},
		{goodRule + strings.Replace(goodRule, "paid", "a.{id}", 1), "line 6: kinds.a.on: event chooses"},
		{header + "do = 'cancel'\nkey = 'data.order'", `line 8: kinds.a.on: key would be the same for every event`},
		{schedule, "line 5: kinds.a.on: at or after is needed"},
		{schedule + "after = 30", "line 9: kinds.a.on: after must be a duration"},
		{schedule + "after = 'soon'", "line 9: kinds.a.on: after must be a duration"},
		{schedule + "at = 2030-01-02T15:04:05", "line 9: kinds.a.on: at must be an RFC 3339 time with a zone"},
		{schedule + "cron = '1 2 3'", "line 9: kinds.a.on: cron needs 5 fields"},
		{schedule + "every = '{data.every}'\ntz = 'Nowhere'", "line 10: kinds.a.on: tz"},
		{schedule + "every = '1d'\nid = '{id}'", "line 10: kinds.a.on: id cannot go with a series"},
		{delayed + "at = '{data.due}'", "line 10: kinds.a.on: at and after are both given"},
		{delayed + "jitter = '{data.jitter}'", "line 10: kinds.a.on: jitter is only for a series"},
		{delayed + "mode = 'keep'", "line 10: kinds.a.on: mode keep is not safe"},
		{"[kinds.a]\nmode = 'keep'\n" + delayed, "line 7: kinds.a.on: mode keep is not safe"},
		{"[kinds.a]\nmax_wait = '1m'\n" + delayed, "line 2: kinds.a: max_wait goes only with"},
		{"[kinds.a]\nstart_within = '1m'\n" + delayed + "grace = '2m'", "line 12: kinds.a.on: grace (2m0s) must be shorter"},
		{delayed + "mode = 'often'", "line 10: kinds.a.on: mode must be"},
		{delayed + "seal = true", `line 10: kinds.a.on: seal does not go with do = "schedule"`},
		{delayed + "Key = 'a'", `line 10: kinds.a.on: "Key" is unknown`},
		{delayed + "kind = 'b'", `line 10: kinds.a.on: "kind" is unknown`},
		{delayed + "webhook = 'hunter2'", "a setting of the kind must stand above the kind's rules"},
		{delayed + "tags = 'a'", "line 10: kinds.a.on: tags must be a list"},
		{delayed + "tags = [" + strings.Repeat("'{id}',", 9) + "]", "line 10: kinds.a.on: tags are 9"},
		{delayed + `payload = '{"a": 1}'`, "line 10: kinds.a.on: payload is not valid: JSON in quotes"},
		{delayed + "payload.a = nan", "line 10: kinds.a.on: payload is not valid"},
		{cancel + "after = '1m'", `line 9: kinds.a.on: after does not go with do = "cancel"`},
		{cancel + "force = 'yes'", "line 9: kinds.a.on: force must be true or false"},
		{cancel + "id = '{id}'\nseal = true", "line 10: kinds.a.on: seal covers every action"},
		{cancel + "source = 'orders'", "line 9: kinds.a.on: source must be the name of"},
		{cancel + "when = 'paid'", "line 9: kinds.a.on: when must be a table"},
		{cancel + "when.status = 'paid'", "line 9: kinds.a.on: when is not valid"},
		{cancel + "when = { data.a = [] }", "line 9: kinds.a.on: when is not valid: data.a has an empty list"},
		{cancel + "when = { data.a = 1, 'data.a' = 2 }", "data.a is given twice"},
		{cancel + "\n[kinds.a.on.when]\ndata.a = [[1]]\n" + goodRule, "line 10: kinds.a.on: when is not valid"},
		{cancelAll, "line 5: kinds.a.on: tag or tenant is needed"},
		{cancelAll + "tag = '{id}'\ntenant = '{id}'", "line 8: kinds.a.on: tag cannot go with a tenant"},
		{cancelAll + "tag = 'a'\nkey = 'b'", `line 9: kinds.a.on: key does not go with do = "cancel_all"`},
		{goodRule + strings.ReplaceAll(goodRule, ".a.", ".b.") + goodRule + "x = 1", `line 13: kinds.a.on: "x" is unknown`},
		{"[kinds.a]\non = [\n{ event = 'a', do = 'cancel', key = 'k' },\n{ event = 'a', do = 'cancel' }]", "line 4: kinds.a.on: key is"},
		{"\n[kinds.a.on]\nevent = 'a'", "line 2: kinds.a: on must be a list of rules"},
		{"[kinds.a]\non = ['a']", "line 2: kinds.a: on must be a list of rules"},

		{"\n" + orders, "line 2: sources.orders: no rule reads this source"},
		{goodRule + "source = 'http'\n" + orders, "line 6: sources.orders: no rule reads this source"},
		{goodRule + orders + "from = 'end'", `line 7: sources.orders: from must be "new" or "start"`},
		{goodRule + orders + "subject = 'a'", `line 7: sources.orders: "subject" is unknown`},
		{goodRule + "[sources.orders]", "line 5: sources.orders: stream is missing"},
		{goodRule + "[sources.orders]\nstream = 'orders.>'", "line 6: sources.orders: stream must be the name"},
		{goodRule + "[sources.http]\nstream = 'A'", "line 5: sources.http: the name stands for"},
	} {
		for _, text := range []string{c.text, "\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			_, err := read(text)
			mistakes, _ := errors.AsType[Mistakes](err)
			if len(mistakes) != 1 || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q\n got %v\nwant %s", text, err, c.want)
			}
		}
	}
}

func translate(t *testing.T, config, data string) source.Event {
	t.Helper()
	message := source.Message{Subject: "placed", Data: []byte(data), StoredAt: time.Now()}
	return eventrule.Translate(testkit.Must(read(config))(t).Rules(), "orders", message)
}

func TestAnEventIsSetAsideWithThePathAndWithoutItsData(t *testing.T) {
	const (
		keyed = header + "do = 'schedule'\nkey = 'k'\n"
		timed = keyed + "after = '1m'\n"
	)
	for _, c := range []struct{ config, value, want string }{
		{header + "do = 'cancel'\nkey = 'a/{data.v}'", `""`, "key: data.v is empty"},
		{header + "do = 'cancel'\nkey = '{data.v}'", `"` + strings.Repeat("hunter2", 80) + `"`, "key, made from data.v, must be 1 to 512"},
		{header + "do = 'cancel'\nkey = 'k'\nid = '{data.v}'", `""`, "id: data.v is empty"},
		{header + "do = 'cancel'\nkey = 'k'\nforce = '{data.v}'", `"hunter2"`, "force: data.v must give true or false"},
		{cancelAll + "tag = 'customer:{data.v}'", `null`, "tag: data.v is null"},
		{cancelAll + "tenant = '{data.v}'", `""`, "tenant: data.v is empty"},
		{keyed + "after = '{data.v}'", `"hunter2"`, "after: data.v must give a duration"},
		{keyed + "at = '{data.v}'", `"2999-01-01T00:00:00Z"`, "at: data.v must give an RFC 3339 time"},
		{keyed + "cron = '{data.v}'", `"@hunter2"`, "cron: data.v must give a cron rule"},
		{keyed + "every = '1d'\ntz = '{data.v}'", `"hunter2"`, "tz: data.v must give the name of a zone"},
		{timed + "issued_at = '{data.v}'", `"0001-01-01T00:00:00Z"`, "issued_at: data.v must give"},
		{timed + "mode = '{data.v}'", `"hunter2"`, "mode: data.v must give"},
		{timed + "mode = '{data.v}'", `"keep"`, "mode keep is not safe"},
		{timed + "grace = '1h'\nstart_within = '{data.v}'", `"2999ms"`, "grace does not go with the value of data.v"},
		{timed + "tags = '{data.v}'", `["hunter2", ""]`, "tags: data.v has an entry that is empty"},
		{timed + "payload.a = '{data.w}'", `"hunter2"`, "payload: data.w is missing"},
		{timed, `hunter2`, "payload: the data is not JSON"},
		{timed, strings.Repeat("[", 70) + strings.Repeat("]", 70), "payload is nested too deep"},
	} {
		made := translate(t, c.config, `{"v": `+c.value+`}`)
		if len(made.Commands) != 0 || len(made.Unusable) != 1 {
			t.Errorf("%q gave %+v", c.config, made)
			continue
		}
		cause := made.Unusable[0].Cause.Error()
		if !strings.Contains(cause, c.want) || strings.Contains(cause, "hunter2") || strings.Contains(cause, "999") {
			t.Errorf("%q\n got %s\nwant %s", c.config, cause, c.want)
		}
	}
}

func TestARuleTakesTheDefaultsOfItsKindAndTheDataAsItsPayload(t *testing.T) {
	const data = `{ "n": 12345678901234567890.10 }`
	made := translate(t, "[kinds.a]\ngrace = '5s'\nstart_within = '1h'\n"+
		header+"do = 'schedule'\nkey = '{data.n}'\nafter = '1m'\nstart_within = '0s'", data)
	if len(made.Commands) != 1 {
		t.Fatalf("got %+v", made)
	}
	c := made.Commands[0]
	if c.Key != "12345678901234567890.10" || string(c.Payload) != data || c.Grace != 5*time.Second || c.StartWithin != 0 {
		t.Errorf("got %+v", c)
	}
}

func TestEachSourceIsReadForTheKindsWhoseRulesApplyToIt(t *testing.T) {
	narrowed := strings.ReplaceAll(goodRule, ".a.", ".b.") + "source = 'refunds'\n"
	c := testkit.Must(read(orders + "[sources.refunds]\nstream = 'REFUNDS'\nfrom = 'start'\n" + goodRule + narrowed))(t)
	var got []string
	for _, spec := range c.Specs() {
		got = append(got, fmt.Sprint(spec.Name, " ", spec.Stream, " ", spec.FromStart, " ", spec.Kind))
	}
	if want := "orders ORDERS false a, refunds REFUNDS true a, refunds REFUNDS true b"; strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestAKindWithRulesNeedsNoTargetButASourceNeedsAPort(t *testing.T) {
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	s := testkit.Scheduler(t, js, scheduler.Config{Shards: 1})
	testkit.Check(t, testkit.Must(read(goodRule))(t).Install(s, nil))
	testkit.Check(t, testkit.Must(read(goodRule+orders))(t).Install(s, js))
	for text, want := range map[string]string{
		goodRule + orders:                      "line 6: sources.orders: stream can have no publisher",
		"[kinds.a]\nrate = '1/s'\n" + goodRule: "line 1: kinds.a: a target is missing",
	} {
		if err := testkit.Must(read(text))(t).Install(s, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAChangeOfRulesDisturbsNoDelivery(t *testing.T) {
	const pulled = "[kinds.a]\npull = true\n"
	before := testkit.Must(read(orders + pulled + goodRule))(t)
	after := testkit.Must(read(orders + pulled + goodRule + "seal = true"))(t)
	if changes := fmt.Sprint(after.ChangesFrom(before)); changes != "[] [a] []" || !after.DeliversAlike(before, "a") {
		t.Errorf("the changes are %s", changes)
	}
	for next, want := range map[string]int{orders + goodRule: 0, pulled: 0, "": 1} {
		if got := before.SpecsOfLeavingKinds(testkit.Must(read(next))(t)); len(got) != want {
			t.Errorf("before %q, %d readers are leaving", next, len(got))
		}
	}
}
