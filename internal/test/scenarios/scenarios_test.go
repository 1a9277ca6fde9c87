package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type step struct {
	Do, Key, Refused, Note string
	Payload, Append, Want  any
	Options                options
	Items                  []step
	Callers                int
}

// object is a JSON object.
type object = map[string]any

// run is one scenario under way.
type run struct {
	env  *schedulertest.Env
	kind *scheduler.Kind[any]

	mu  sync.Mutex
	ran []any
}

func load[T any](t *testing.T, path string) (data T) {
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile(path))(t), &data))
	return data
}

func TestScenarios(t *testing.T) {
	for name, steps := range load[map[string][]json.RawMessage](t, "testdata/scenarios.json") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &run{env: schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1}})}
			r.kind = testkit.Must(scheduler.Define[any](r.env.Scheduler(), "jobs"))(t)
			testkit.Check(t, r.kind.Handle(r.handle))
			versions := map[string]int64{}
			for _, text := range steps {
				r.check(t, text, versions)
			}
		})
	}
}

func (r *run) check(t *testing.T, text []byte, versions map[string]int64) {
	for name, version := range versions {
		text = bytes.ReplaceAll(text, fmt.Appendf(nil, "%q", name), fmt.Append(nil, version))
	}
	var s step
	var fields object
	testkit.Check(t, errors.Join(json.Unmarshal(text, &s), json.Unmarshal(text, &fields)))

	answer, err := r.give(t.Context(), s)
	if refusal, ok := errors.AsType[*action.InputError](err); ok && refusal.Field == s.Refused {
		return
	}
	if err != nil || s.Refused != "" {
		t.Fatalf("%s\ngot the error %v", text, err)
	}
	encoded := testkit.Must(json.Marshal(answer))(t)
	var got any
	testkit.Check(t, json.Unmarshal(encoded, &got))
	if _, wants := fields["want"]; wants && !matches(got, s.Want) {
		t.Fatalf("%s\ngot %s", text, encoded)
	}
	if s.Note != "" {
		var noted struct{ Action struct{ Version int64 } }
		testkit.Check(t, json.Unmarshal(encoded, &noted))
		versions[s.Note] = noted.Action.Version
	}
}

func matches(got, want any) bool {
	switch want := want.(type) {
	case object:
		fields, ok := got.(object)
		for name, value := range want {
			isData := name == "payload" || name == "output"
			if !matches(fields[name], value) || isData && !reflect.DeepEqual(fields[name], value) {
				return false
			}
		}
		return ok
	case []any:
		items, ok := got.([]any)
		if !ok || len(items) != len(want) {
			return false
		}
		for i := range want {
			if !matches(items[i], want[i]) {
				return false
			}
		}
		return true
	}
	return got == want
}

func (r *run) handle(_ context.Context, job *scheduler.Job[any]) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ran = append(r.ran, showWithPayload(job.Action, job.Payload))

	payload, _ := job.Payload.(object)
	switch {
	case payload["end"] == "permanent":
		return scheduler.Permanent(errors.New("declined"))
	case payload["end"] == "snooze":
		return scheduler.Snooze(time.Hour)
	case payload["output"] != nil:
		return job.SetOutput(payload["output"])
	}
	return nil
}

func (r *run) advance(by time.Duration) []any {
	r.env.Advance(by)
	r.mu.Lock()
	defer r.mu.Unlock()
	ran := append([]any{}, r.ran...)
	r.ran = nil
	return ran
}
