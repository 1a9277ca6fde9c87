package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

type (
	orderLine struct {
		SKU      string `json:"sku"`
		Quantity int    `json:"qty"`
	}
	orderAddress struct {
		City string `json:"city"`
	}
	storedOrder struct {
		Note    string                  `json:"note,omitempty"`
		Address *orderAddress           `json:"address,omitempty"`
		Lines   []orderLine             `json:"lines,omitempty"`
		Depots  map[string]orderAddress `json:"depots,omitempty"`
		Any     any                     `json:"any,omitempty"`
	}
	// migrating reads an old field that it never writes.
	migrating struct {
		Emails []string `json:"emails"`
	}
	hidden struct{ cents int }
)

func (m *migrating) UnmarshalJSON(data []byte) error {
	var both struct {
		Email  string
		Emails []string
	}
	err := json.Unmarshal(data, &both)
	m.Emails = both.Emails
	if both.Email != "" {
		m.Emails = []string{both.Email}
	}
	return err
}

func payloadEnv(t *testing.T) *schedulertest.Env {
	t.Parallel()
	return schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1}})
}

func kindOf[T any](t *testing.T, env *schedulertest.Env) *scheduler.Kind[T] {
	return testkit.Must(scheduler.Define[T](env.Scheduler(), "k"))(t)
}

func wantErrorWith(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// updated returns what an update through a T makes of a stored payload.
func updated[T any](t *testing.T, env *schedulertest.Env, stored string, edit func(*T)) (string, error) {
	raw := kindOf[json.RawMessage](t, env)
	made := testkit.Must(raw.Schedule(t.Context(), "key", json.RawMessage(stored), scheduler.After(time.Hour)))(t)
	_, updateErr := kindOf[T](t, env).Update(t.Context(), "key", func(payload *T) error {
		edit(payload)
		return nil
	})
	_, payload, err := raw.Get(t.Context(), "key", made.Action.ID)
	testkit.Check(t, err)
	return string(payload), updateErr
}

func TestUpdateKeepsTheFieldsThatItsTypeLacks(t *testing.T) {
	env := payloadEnv(t)
	const a, b, c = `{"sku":"a","qty":1,"x":1}`, `{"sku":"b","qty":2,"x":2}`, `{"sku":"c","qty":3,"x":3}`
	lines := func(items ...string) string { return `{"lines":[` + strings.Join(items, ",") + `]}` }
	for _, test := range []struct {
		stored, want string
		edit         func(*storedOrder)
	}{
		{`{"coupon":"X", "note":"a"}`, `{"coupon":"X", "note":"a"}`, func(*storedOrder) {}},
		{`{"coupon":"X","note":"a"}`, `{"coupon":"X","note":"b"}`, func(o *storedOrder) { o.Note = "b" }},
		{`{"coupon":"X","NOTE":"a"}`, `{"coupon":"X","NOTE":"b"}`, func(o *storedOrder) { o.Note = "b" }},
		{`{"coupon":"X","Note":"a"}`, `{"coupon":"X"}`, func(o *storedOrder) { o.Note = "" }},
		{`{"any":9007199254740993}`, `{"any":9007199254740993,"note":"b"}`, func(o *storedOrder) { o.Note = "b" }},
		{`{"address":{"zip":1,"city":"a"}}`, `{"address":{"zip":1,"city":"b"}}`, func(o *storedOrder) { o.Address.City = "b" }},
		{`{"address":{"zip":1,"city":"a"}}`, `{}`, func(o *storedOrder) { o.Address = nil }},
		{
			`{"depots":{"n":{"city":"a","zip":1},"s":{"city":"b"}}}`, `{"depots":{"n":{"city":"c","zip":1}}}`,
			func(o *storedOrder) { o.Depots = map[string]orderAddress{"n": {City: "c"}} },
		},
		{lines(a, b, c), lines(b, c), func(o *storedOrder) { o.Lines = o.Lines[1:] }},
		{lines(a, b, c), lines(c, b, a), func(o *storedOrder) { slices.Reverse(o.Lines) }},
		{lines(a, b), lines(b, `{"sku":"d","qty":4}`), func(o *storedOrder) { o.Lines = append(o.Lines[1:], orderLine{"d", 4}) }},
		{lines(a, b), lines(`{"sku":"b","qty":9,"x":2}`), func(o *storedOrder) { o.Lines = []orderLine{{"b", 9}} }},
		{lines(a), lines(`{"sku":"d","qty":4}`, `{"sku":"a","qty":9,"x":1}`), func(o *storedOrder) { o.Lines = []orderLine{{"d", 4}, {"a", 9}} }},
		{lines(a, b), lines(`{"sku":"a","qty":2,"x":1}`, `{"sku":"b","qty":3,"x":2}`), func(o *storedOrder) {
			o.Lines[0].Quantity++
			o.Lines[1].Quantity++
		}},
	} {
		got, err := updated(t, env, test.stored, test.edit)
		if err != nil || got != test.want {
			t.Errorf("%s became %s (%v), want %s", test.stored, got, err, test.want)
		}
	}

	// This may be a moved with another sku, or a new line.
	got, err := updated(t, env, lines(a, b), func(o *storedOrder) { o.Lines = append(o.Lines[1:], orderLine{"d", 1}) })
	wantErrorWith(t, err, "unclear which item is which")
	equal(t, "the payload after a refusal", got, lines(a, b))

	got, err = updated(t, env, `{"email":"a","x":1}`, func(m *migrating) { m.Emails = append(m.Emails, "b") })
	testkit.Check(t, err)
	equal(t, "the payload of a type that migrates", got, `{"x":1,"emails":["a","b"]}`)

	_, err = updated(t, env, `{"town":"a"}`, func(*orderAddress) {})
	wantErrorWith(t, err, "looks renamed")
}

func definitionOf[T any](env *schedulertest.Env) error {
	_, err := scheduler.Define[T](env.Scheduler(), "k")
	return err
}

func TestATypeOrAValueThatWouldArriveEmptyIsRefused(t *testing.T) {
	env := payloadEnv(t)
	type tree struct{ Children []*tree }
	type locked struct {
		sync.Mutex
		orderAddress
	}
	for _, err := range []error{
		definitionOf[hidden](env), definitionOf[*hidden](env), definitionOf[struct{ Prices map[string][]hidden }](env),
	} {
		wantErrorWith(t, err, "JSON stores no field of scheduler_test.hidden")
	}
	testkit.Check(t, errors.Join(
		definitionOf[struct{}](env), definitionOf[time.Time](env), definitionOf[tree](env), definitionOf[*locked](env),
	))

	_, err := kindOf[any](t, env).Schedule(t.Context(), "key", []any{hidden{cents: 5}}, scheduler.After(time.Hour))
	wantErrorWith(t, err, "JSON stores no field of scheduler_test.hidden")

	// Its marshaller has a pointer receiver.
	numbers := kindOf[big.Int](t, env)
	made := testkit.Must(numbers.Schedule(t.Context(), "key", *big.NewInt(5), scheduler.After(time.Hour)))(t)
	_, number, err := numbers.Get(t.Context(), "key", made.Action.ID)
	testkit.Check(t, err)
	equal(t, "the number", number.Int64(), 5)
}

func TestAPayloadThatLooksRenamedFailsTheAttempt(t *testing.T) {
	env := payloadEnv(t)
	type Extra struct{ Gift bool }
	type payload struct {
		*Extra
		Email  string      `json:"email"`
		UserID int         `json:"user_id,omitempty"`
		Since  time.Time   `json:"since,omitzero"`
		Lines  []orderLine `json:"lines,omitempty"`
	}
	testkit.Check(t, kindOf[payload](t, env).Handle(func(context.Context, *scheduler.Job[payload]) error { return nil }))
	raw := kindOf[json.RawMessage](t, env)
	for stored, want := range map[string]string{
		`{}`:                            "",
		`{"EMAIL":"a","added":1}`:       "",
		`{"mail":"a"}`:                  `has "mail", which scheduler_test.payload does not know, and lacks "email"`,
		`{"ada@example.com":1}`:         `has "*",`,
		`{"email":"a","userId":1}`:      `lacks "user_id"`,
		`{"lines":[{"sku":"a","n":1}]}`: `has "lines[0].n", which scheduler_test.payload does not know, and lacks "lines[0].qty"`,
	} {
		testkit.Must(raw.Schedule(t.Context(), stored, json.RawMessage(stored), scheduler.After(0)))(t)
		env.Advance(0)
		got := testkit.Must(raw.Timeline(t.Context(), stored))(t).Actions[0]
		state := action.StateRetrying
		if want == "" {
			state = action.StateCompleted
		}
		if got.State != state || !strings.Contains(got.LastError, want) {
			t.Errorf("%s is %s with the error %q, want %s with %q", stored, got.State, got.LastError, state, want)
		}
	}
}

func TestTextThatIsNotUnicodeIsRefused(t *testing.T) {
	env := payloadEnv(t)
	kind := kindOf[any](t, env)
	for i, payload := range []any{
		json.RawMessage(`"hi \ud83d"`), json.RawMessage("\"\xff\""), []json.RawMessage{[]byte(`"\ude00"`)},
		"é"[:1], orderAddress{City: "\xff"}, map[string]int{"\xff": 1},
	} {
		_, err := kind.Schedule(t.Context(), fmt.Sprint(i), payload, scheduler.After(time.Hour))
		wantErrorWith(t, err, "not valid U")
	}
	sound := []any{"\uFFFD", `\ufffd\ud800`, json.RawMessage(`"\ufffd"`), []byte{0xff}, struct{}{}, time.Time{}, nil}
	testkit.Must(kind.Schedule(t.Context(), "key", sound, scheduler.After(time.Hour)))(t)
	_, err := kind.Update(t.Context(), "key", func(payload *any) error {
		*payload = "\xff"
		return nil
	})
	wantErrorWith(t, err, "not valid UTF-8")
	_, err = kind.Cancel(t.Context(), "key", scheduler.Reason("\xff"))
	wantErrorWith(t, err, "reason is not valid UTF-8")
}
