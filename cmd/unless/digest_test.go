//go:build unix

package main

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

const digestConfig = `
[kinds.mail]
mode = "digest"
max_items = 4

[[kinds.mail.on]]
event = "comment"
do = "schedule"
key = "ann"
item = "{data.id}"
after = "1h"
max_items = 5

[[kinds.mail.on]]
event = "deleted"
do = "cancel"
key = "ann"
item = "{data.id}"
`

func TestAnEncryptedDigestIsFilledByFlagsAndRulesAndSurvivesAnExport(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "unless.toml", digestConfig)
	s := serve(t, []string{"UNLESS_ENCRYPTION_KEYS=old:" + secretOf("o")}, "--config", config)
	post := func(eventType, id string) {
		s.ingest(`{"specversion": "1.0", "source": "app", "type": "` + eventType + `", "id": "` + eventType + id +
			`", "time": "` + time.Now().Format(time.RFC3339Nano) + `", "data": {"id":"` + id + `"}}`)
	}
	s.do(`schedule mail ann --after 1h --item first --payload 1.10`, 0)
	post("comment", "rude")
	post("comment", "kind")
	post("deleted", "rude")
	s.do("schedule mail ann --after 1h --item empty", 0)
	s.do("show mail ann", 0, "waiting (3 items)", "first kind empty", "item rude, withdrawn", "at most 5 items")

	s.do("schedule mail ann --after 1h", 1, "item is needed")
	s.do("schedule mail ann --after 1h --item x --max-items 0", 1, "must be 1 to 256")
	s.do("cancel mail ann --item unknown", 3, "registered: item unknown")
	s.run("cancel", "mail", "ann", "--item", "").expect(2, "--item")
	status, answer := s.request(http.MethodPost, "/v1/cancel", `{"kind": "mail", "key": "ann", "item": ""}`)
	if contains(t, answer, `"field":"item"`); status != http.StatusBadRequest {
		t.Errorf("an empty item got the status %d", status)
	}

	file := filepath.Join(t.TempDir(), "pending.jsonl")
	s.run("export", file).expect(0)
	hook, deliveries := receiver(t)
	moved := serve(t, []string{"UNLESS_ENCRYPTION_KEYS=new:" + secretOf("n")}, "--webhook", "mail="+hook)
	moved.run("import", file).expect(0)
	if got, want := exportedRows(moved), exportedRows(s); len(got) != 1 || got[0] != want[0] {
		t.Errorf("the import gives\n%s, want\n%s", got, want)
	}
	moved.do("cancel mail ann --item kind", 0, "cancelled: item kind")
	moved.do(`schedule mail ann --after 1h --mode digest --max-items 3 --item last --payload "<z>"`, 0)
	delivered := testkit.Receive(t, deliveries)
	delivered.reply(http.StatusOK)
	if delivered.body != `[1.10,null,"<z>"]` || delivered.header.Get("Unless-Items") != "3" {
		t.Errorf("the webhook got %s with %v", delivered.body, delivered.header)
	}
}
