package record

import (
	"bytes"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

// storedFields notes the JSON names of a struct, and of those within it, under each type's name.
func storedFields(found map[string]string, of reflect.Type) (names []string) {
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		switch {
		case field.Anonymous:
			names = append(names, storedFields(found, inner)...)
			continue
		case name == "-":
			continue
		case inner.Kind() == reflect.Struct && inner != reflect.TypeFor[time.Time]() && inner != tagsType:
			found[inner.Name()] = strings.Join(storedFields(found, inner), " ")
		}
		names = append(names, name)
	}
	return slices.Sorted(slices.Values(names))
}

func TestEachFormatHasTheseFieldsForGood(t *testing.T) {
	want := map[string]string{
		"Document":  "at cut_past erased_through events floor n op overwrite_at past prev state sweep_at sweeps v",
		"PastEvent": "at event index n op seq",
		"Event": "action_id at attempt cancel due_at ends_undo error grace issued_at lease mode next_at outcome reason saved " +
			"start_within traceparent tracestate type undo unstamped",
		"Timeline": "actions arrivals cancels erased_at forgotten key kind",
		"entry": "arrival attempt due_at first_due_at grace has_progress id issued_at key kind last_error lease mode next_at origin " +
			"payload_seq progress_seq rank settled_at snooze_cause snoozed_since spent start_within state stopping " +
			"undo_asked undo_ended undoable unstamped",
		"Lease":            "backoff claim last until",
		"RememberedCancel": "arrival arrived_at force id issued_at reason seal unstamped",
	}
	format2 := map[string]string{
		"Event":      "baggage encoded count give_up_after max_wait payload_hash recurrence series_id through tags tenant",
		"Timeline":   "series skips operations",
		"Document":   "marks",
		"Mark":       "at erasing issued_at operation outcomes step",
		"count":      "n outcome",
		"Cursor":     "epoch page seq shard",
		"Operation":  "cursor done_at ends erase fence first_issued_at force hurry id issued_at kind outcomes reason revisit steps unstamped wake_at",
		"entry":      "encoded progress_encoded first_issued_at give_up_after history_apart history_seq max_wait series_id stamp_seq tags tenant",
		"Recurrence": "catch_up cron every from jitter months tz until",
		"series": "arrival arrived_at cancelled_at catch_up cron encoded ended_at every fired first_issued_at from give_up_after grace id issued_at " +
			"jitter made months origin paused payload_hash payload_seq rank stamp_seq start_within through tz unstamped until tags tenant",
	}
	for name, fields := range format2 {
		want[name] = strings.Join(slices.Sorted(slices.Values(strings.Fields(want[name]+" "+fields))), " ")
	}
	got := map[string]string{}
	got["Document"] = strings.Join(storedFields(got, reflect.TypeFor[Document]()), " ")
	if !maps.Equal(got, want) {
		t.Errorf("the stored fields are\n%q\nbut those of the formats so far are\n%q\n"+
			"Released code refuses a record with a new field. Make lowestFormat return a new format when the field "+
			"is set, raise newestFormat, and list the field here under that format.", got, want)
	}
}

func TestARecordIsWrittenInTheLowestFormatThatHoldsIt(t *testing.T) {
	formatOf := func(state action.State, event action.Event) string {
		var doc Document
		if err := doc.read([]byte(`{"state":{"actions":[{"state":"` + state + `"}]}}`)); err != nil {
			t.Fatal(err)
		}
		doc.Events = []action.Event{event}
		version, _, _ := bytes.Cut(Encode(doc, nil), []byte(","))
		return string(version)
	}
	for _, state := range action.States() {
		for _, eventType := range action.EventTypes() {
			want := `{"v":1`
			if regexp.MustCompile(`^(Series|Skip|Occurrences|Task(Debounced|Updated|Expedited))`).MatchString(string(eventType)) {
				want = `{"v":2`
			}
			if got := formatOf(state, action.Event{Type: eventType}); got != want {
				t.Errorf("%s with %s is written as %s, not %s", state, eventType, got, want)
			}
		}
	}
	for _, event := range []action.Event{{Type: "TaskPondered"}, {Type: action.TaskScheduled, Mode: "ponder"}} {
		if got := formatOf(action.StateWaiting, event); got != `{"v":3` {
			t.Errorf("%+v is written as %s", event, got)
		}
	}
	for _, line := range []string{
		`{"events":[{"type":"TaskScheduled","give_up_after":1}]}`, `{"events":[{"type":"TaskScheduled","mode":"debounce"}]}`,
		`{"state":{"actions":[{"state":"waiting","history_apart":true}]}}`, `{"state":{"actions":[{"state":"waiting","give_up_after":1}]}}`,
		`{"state":{"series":{}}}`, `{"state":{"skips":["2030-01-01T00:00:00Z"]}}`, `{"past":[{"event":{"type":"TaskUpdated"}}]}`,
	} {
		var doc Document
		if err := doc.read([]byte(line)); err != nil || doc.lowestFormat() != 2 {
			t.Errorf("%s is of format %d: %v", line, doc.lowestFormat(), err)
		}
	}
}
