package scenarios

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

type names struct {
	Kind []string
	// GoNames has Go's name for a method, where that is another, or "" if Go has none.
	GoNames map[string]string `json:"go_names"`
	GoOnly  []string          `json:"go_only"`
}

func TestAKindHasTheSharedMethods(t *testing.T) {
	shared := load[names](t, "testdata/names.json")
	var got, want []string
	for method := range reflect.TypeFor[*scheduler.Kind[any]]().Methods() {
		if !slices.Contains(shared.GoOnly, method.Name) {
			got = append(got, strings.ToLower(method.Name))
		}
	}
	for _, name := range shared.Kind {
		if other, differs := shared.GoNames[name]; differs {
			name = other
		}
		if name != "" {
			want = append(want, strings.ToLower(strings.ReplaceAll(name, "_", "")))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// Each language passes a step's options on by their names, so an option that a step has is one that all three have.
func TestTheScenariosUseEveryOption(t *testing.T) {
	used := map[string][]string{}
	type given struct {
		Do      string
		Options map[string]json.RawMessage
	}
	for _, steps := range load[map[string][]given](t, "testdata/scenarios.json") {
		for _, s := range steps {
			used[s.Do] = slices.AppendSeq(used[s.Do], maps.Keys(s.Options))
		}
	}
	notOptions := []string{"kind", "key", "payload", "base", "request_id", "series"}
	for method, request := range map[string]any{
		"schedule": wire.ScheduleRequest{}, "cancel": wire.CancelRequest{}, "skip": wire.SkipRequest{},
		"reschedule": wire.RescheduleRequest{}, "update": wire.UpdateRequest{}, "retry": wire.RetryRequest{},
		"compensate": wire.ActionRequest{}, "erase": wire.EraseRequest{}, "pause_countdown": wire.KindRequest{},
		"cancel_all": wire.CancelAllRequest{}, "erase_all": wire.EraseAllRequest{}, "preview": wire.PreviewRequest{},
	} {
		for field := range reflect.TypeOf(request).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !slices.Contains(notOptions, name) && !slices.Contains(used[method], name) {
				t.Errorf("no %s has the option %s", method, name)
			}
		}
	}
}
