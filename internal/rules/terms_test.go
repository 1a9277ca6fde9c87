package rules_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// A field that is added to the terms fails this test until it has a value here.
func TestNoFieldOfTheTermsIsLostOnAnyWay(t *testing.T) {
	terms := rules.Terms{
		Grace: time.Second, StartWithin: time.Minute, GiveUpAfter: time.Hour, MaxWait: 24 * time.Hour,
		Tenant: "a", Tags: rules.NewTags("b"),
		Window: "00:00-24:00", WindowZone: "UTC",
		Priority: action.PriorityHigh, MaxItems: 7,
	}
	for field, value := range reflect.ValueOf(terms).Fields() {
		if value.IsZero() {
			t.Fatalf("%s has no value", field.Name)
		}
	}
	give := func(w *world, c command.Command) {
		t.Helper()
		c.Operation, c.Kind, c.Key = command.Schedule, "k", "key"
		checked, err := c.Check(w.now)
		if err == nil {
			err = w.decide(checked)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	want := func(what string, got, want rules.Terms) {
		t.Helper()
		if got != want {
			t.Errorf("%s has %+v, want %+v", what, got, want)
		}
	}
	inAnHour := rules.After(time.Hour)

	w := newWorld(t)
	give(w, command.Command{Terms: terms, Mode: action.ModeDigest, Item: "x", When: inAnHour})
	want("a new action", w.timeline.Entries[0].Terms, terms)
	view := reflect.ValueOf(w.last.Events[0].View())
	for field, value := range reflect.ValueOf(terms).Fields() {
		if tags, ok := value.Interface().(rules.Tags); ok {
			value = reflect.ValueOf(tags.View())
		}
		if shown := view.FieldByName(field.Name); !shown.IsValid() || !shown.Equal(value) {
			t.Errorf("the event that users see lacks %s", field.Name)
		}
	}

	w = newWorld(t)
	labels := rules.Terms{Tenant: terms.Tenant, Tags: terms.Tags}
	give(w, command.Command{Terms: labels, Mode: action.ModeDigest, Item: "x", When: inAnHour})
	give(w, command.Command{Terms: terms, Mode: action.ModeDigest, Item: "y", When: inAnHour})
	want("a digest", w.timeline.Entries[0].Terms, terms)

	terms.MaxItems = 0 // It is only for a digest.
	w = newWorld(t)
	give(w, command.Command{Mode: action.ModeDebounce, When: inAnHour})
	give(w, command.Command{Terms: terms, Mode: action.ModeDebounce, When: inAnHour})
	want("a debounced action", w.timeline.Entries[0].Terms, terms)

	terms.MaxWait = 0                       // It is only for a debounce.
	terms.Window, terms.WindowZone = "", "" // A series takes none.
	hourly := rules.Repeat(action.Recurrence{Every: time.Hour})
	w = newWorld(t)
	give(w, command.Command{When: hourly})
	give(w, command.Command{Terms: terms, When: hourly})
	want("a series", w.timeline.Series.Terms, terms)
	w.run("at 1h1s; start; finish success")
	want("its second occurrence", w.timeline.Entries[len(w.timeline.Entries)-1].Terms, terms)
}
