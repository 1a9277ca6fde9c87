package deliver_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// payload would not survive being decoded and encoded again.
const payload = "{ \"z\": 1.50,\n \"a\": \"<é>\" }"

func newJob(key string) *scheduler.Job[json.RawMessage] {
	due := time.Date(2026, time.December, 25, 10, 15, 0, 0, time.UTC)
	return &scheduler.Job[json.RawMessage]{
		Action:  action.Action{ID: "id 1", Kind: "expire", Key: key, State: action.StateStarted, DueAt: due, Attempt: 3},
		Payload: json.RawMessage(payload),
	}
}

func checkRefused(t *testing.T, err error, field string) {
	t.Helper()
	if refused, ok := errors.AsType[*action.InputError](err); !ok || refused.Field != field {
		t.Errorf("got %v, want %s to be refused", err, field)
	}
}
