//go:build unix

package main

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

const priorityConfig = `
[kinds.mail]
priority = "low"

[[kinds.mail.on]]
event = "reset"
do = "schedule"
key = "{data.user}"
after = "1h"
priority = "{data.priority}"
`

func TestAPriorityComesFromAFlagARuleOrTheKindAndSurvivesAnExport(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--config", writeFile(t, "unless.toml", priorityConfig))
	s.do("schedule mail default --after 1h", 0)
	s.do("schedule mail normal --after 1h --priority normal", 0)
	s.do("schedule mail series --every 1d --priority high", 0)
	s.ingest(`{"specversion": "1.0", "id": "1", "source": "app", "type": "reset", "time": "` + time.Now().Format(time.RFC3339) + `",
		"data": {"user": "rule", "priority": "high"}}`)
	s.do("schedule mail bad --after 1h --priority urgent", 2, "high, normal, low")
	for value, want := range map[string]string{`"urgent"`: "must be high, normal or low", "1": "must be a string"} {
		body := `{"kind": "mail", "key": "bad", "after": "1h", "priority": ` + value + `}`
		status, answer := s.request(http.MethodPost, "/v1/schedule", body)
		if contains(t, answer, `"field":"priority"`, want); status != http.StatusBadRequest {
			t.Errorf("the priority %s got the status %d", value, status)
		}
	}

	s.do("show mail default", 0, "priority low")
	lacks(t, s.do("show mail normal", 0).output(), "priority")
	s.awaitIndex()
	s.do("list", 0, "waiting (low)", "waiting (high)")
	_, listed := s.request(http.MethodGet, "/v1/series", "")
	contains(t, listed, `"priority":"high"`)

	file := filepath.Join(t.TempDir(), "pending.jsonl")
	s.run("export", file).expect(0)
	moved := serve(t, nil)
	moved.run("import", file).expect(0)
	for key, want := range map[string]action.Priority{
		"default": action.PriorityLow, "normal": action.PriorityNormal,
		"series": action.PriorityHigh, "rule": action.PriorityHigh,
	} {
		if got := moved.timeline("mail", key).Actions[0].Priority; got != want {
			t.Errorf("%s has the priority %s, want %s", key, got, want)
		}
	}
}
