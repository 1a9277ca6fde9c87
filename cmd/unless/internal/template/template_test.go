package template

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/unless/unless/internal/eventrule"
)

const data = ` {"shop": "hunter2", "big": 12345678901234567890123, "price": 10.50, "yes": true, "none": null, "empty": "",
	"items": [{"id": 7}], "tags": ["a", 1], "a.b": 1, "@type": "x", "é ü": "<&>", "inner": "{\"a\":1}", "half": "\ud800",
	"digits": "42", "count": 42, "near": 9007199254740993, "huge": 1e999999999} `

func fieldsWith(data string) *Fields {
	return FieldsOf(eventrule.Event{
		Type: "order.placed", Subject: "orders.42", ID: "e1", Source: "/shop", Data: []byte(data),
		StoredAt:   time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		Extensions: map[string]string{"region": "eu"}, Header: map[string][]string{"Nats-Msg-Id": {"m1"}},
	})
}

func fill(text, data string) (string, error) {
	parsed, err := ParseText(text)
	if err != nil {
		return "", err
	}
	return parsed.Fill(fieldsWith(data))
}

func fromTOML(t *testing.T, value string) any {
	t.Helper()
	var file map[string]any
	if err := toml.Unmarshal([]byte("value = "+value), &file); err != nil {
		t.Fatal(err)
	}
	return file["value"]
}

func TestATextIsFilled(t *testing.T) {
	for text, want := range map[string]string{
		"{data.shop}/{data.big}":             "hunter2/12345678901234567890123",
		"{data.price} {data.yes}":            "10.50 true",
		"{data.items.0.id}":                  "7",
		`{data.a\.b}{data.@type}`:            "1x",
		`{data.é\ ü}`:                        "<&>",
		"{{{id}}} }}{{":                      "{e1} }{",
		"{type} {type.1} {source}":           "order.placed placed /shop",
		"{subject} {subject.1} {time}":       "orders.42 42 2030-01-02T03:04:05Z",
		"{extensions.region}":                "eu",
		"{headers.nats-msg-id} plain $ \\ é": "m1 plain $ \\ é",
	} {
		if got, err := fill(text, data); got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, want)
		}
	}
	if got, err := fill("{data}", "order-42"); got != "order-42" || err != nil {
		t.Errorf("data that is plain text gave %q, %v", got, err)
	}
}

func TestAWholeNumberGivesOneKeyHoweverItIsSpelled(t *testing.T) {
	for _, number := range []string{"12345678", "12345678.0", "1.2345678E7", `"12345678"`} {
		if got, err := fill("{data.n}", `{"n": `+number+"}"); got != "12345678" || err != nil {
			t.Errorf("%s gave %q, %v", number, got, err)
		}
	}
}

func TestAFieldThatCannotBeUsedIsNamedAndNotQuoted(t *testing.T) {
	for _, c := range []struct{ text, data, want string }{
		{"a/{data.order}", data, "data.order is missing"},
		{"{data.none}", data, "data.none is null"},
		{"a/{data.empty}", data, "data.empty is empty"},
		{"{data.items}", data, "data.items is a list"},
		{"{data}", `{"a": "hunter2"}`, "data is an object"},
		{"{data.items.1.id}", data, "data.items.1.id is missing"},
		{"{data.inner.a}", data, "data.inner.a is missing"},
		{`{data.sh\*}`, data, "is missing"},
		{"{data.half}", data, "data.half is not valid Unicode"},
		{"{data}", "hunter2\xff", "data is not valid Unicode"},
		{"{data.shop}", `{"shop": "hunter2", `, "data.shop cannot be read, as the data is not JSON"},
		{"{data.shop}", "", "data.shop is missing"},
		{"{subject.2}", data, "subject.2 is missing"},
		{"{extensions.zone}", data, "extensions.zone is missing"},
	} {
		_, err := fill(c.text, c.data)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v; want %s", c.text, err, c.want)
		}
	}
}

func TestATemplateThatCouldNeverBeFilledIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{data.a":         "is not closed",
		"a}":              "closes nothing",
		"{}":              "has an empty name",
		"{data..a}":       "has an empty name",
		`{data.a\}`:       `ends with \`,
		"{order}":         "a field of the data is data.order",
		"{ data.a }":      "has ' '",
		"{data.items[0]}": "data.items.0.id",
		"{id.a}":          "has no parts",
		"{subject.last}":  "the position of a word",
		"{headers}":       "one name after headers",
	} {
		if _, err := ParseText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want %s", text, err, want)
		}
	}
}

func TestOnePlaceholderKeepsItsTypeInAPayload(t *testing.T) {
	for value, want := range map[string]string{
		`{ n = "{data.big}", t = "#{data.big}" }`:              `{"n":12345678901234567890123,"t":"#12345678901234567890123"}`,
		`["{data.none}", "{data.empty}", "-{data.empty}", ""]`: `[null,"","-",""]`,
		`{ a.b = [9007199254740993, 1.5, true, 2030-01-02] }`:  `{"a":{"b":[9007199254740993,1.5,true,"2030-01-02"]}}`,
		`"{data.items}"`:          `[{"id": 7}]`,
		`'"{data.inner}"'`:        `"\"{\"a\":1}\""`,
		`{ id = "{id}", e = {} }`: `{"e":{},"id":"e1"}`,
	} {
		parsed, err := ParseJSON(fromTOML(t, value))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parsed.Fill(fieldsWith(data)); string(got) != want || err != nil {
			t.Errorf("%s gave %s, %v; want %s", value, got, err, want)
		}
	}
}

func TestACondition(t *testing.T) {
	for value, want := range map[string]bool{
		`{ data.shop = "hunter2" }`:                      true,
		`{ "data.shop" = "hunter2" }`:                    true,
		`{ data = { shop = "hunter2", yes = true } }`:    true,
		`{ data.shop = "hunter2", data.yes = false }`:    false,
		`{ data.shop = "Hunter2" }`:                      false,
		`{ data.shop = ["a", "hunter2"] }`:               true,
		`{ data.shop = ["a", "b"] }`:                     false,
		`{ data.count = "42", data.digits = 42 }`:        true,
		`{ data.count = "{data.digits}" }`:               true,
		`{ data.price = 10.5, data.count = 42.0 }`:       true,
		`{ data.price = "10.5" }`:                        false,
		`{ data.near = 9007199254740993 }`:               true,
		`{ data.near = 9007199254740992 }`:               false,
		`{ data.huge = 1 }`:                              false,
		`{ data.empty = "" }`:                            true,
		`{ data.absent = "" }`:                           false,
		`{ data.none = ["", "null"] }`:                   false,
		`{ extensions.region = "eu", source = "/shop" }`: true,
	} {
		condition, err := ParseCondition(fromTOML(t, value).(map[string]any))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := condition.Holds(fieldsWith(data)); got != want || err != nil {
			t.Errorf("%s gave %t, %v", value, got, err)
		}
	}
}

func TestAConditionOnBrokenDataFailsOnlyIfItMatters(t *testing.T) {
	for source, fails := range map[string]bool{"/shop": true, "/bank": false} {
		condition, _ := ParseCondition(map[string]any{"data.shop": "a", "source": source})
		if holds, err := condition.Holds(fieldsWith(`{"shop": "a"`)); holds || (err != nil) != fails {
			t.Errorf("for %s it gave %t, %v", source, holds, err)
		}
	}
}

func FuzzAPayloadIsJSON(f *testing.F) {
	f.Add("{data.items.0}", data)
	f.Add("a{data}{{", "1e5")
	f.Fuzz(func(t *testing.T, text, data string) {
		parsed, err := ParseJSON([]any{text})
		if err != nil {
			return
		}
		if payload, err := parsed.Fill(fieldsWith(data)); err == nil && !json.Valid(payload) {
			t.Fatalf("got %s", payload)
		}
	})
}

func TestAReasonSaysWhichFieldsItLacks(t *testing.T) {
	parsed, err := ParseText("{data.shop}: {data.absent} {data.none} {data.items}{data.empty}")
	if err != nil {
		t.Fatal(err)
	}
	const want = "hunter2: (no data.absent) (no data.none) (no data.items)"
	if got, err := parsed.FillProse(fieldsWith(data)); got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
