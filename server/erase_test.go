package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func TestThePreviewOfAnEraseAllListsWhatThenGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("remind")
	schedule := func(key, id, fields string) {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind": "remind", "key": %q, "id": %q, "mode": "add", %s}`, key, id, fields))
	}
	schedule("slot-9", "done", `"after": "0s", "tags": ["patient:6"]`)
	schedule("slot-9", "seven", `"after": "1h", "tags": ["patient:7"]`)
	schedule("slot-9", "eight", `"after": "2h", "tags": ["patient:8"]`)
	schedule("other", "eight", `"after": "2h", "tags": ["patient:8"]`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind": "remind", "key": "weekly", "every": "168h", "tags": ["patient:7"]}`)
	r.Advance(time.Minute)

	ids := func(actions []wire.Action) string {
		return fmt.Sprint(showAll(actions, func(a wire.Action) string { return a.ID }))
	}
	found := map[string]wire.ErasedKey{}
	for cursor, more := "", true; more; more = cursor != "" {
		page := get[wire.ErasePreview](r, "/v1/erase/preview?tag=patient:7&limit=1&cursor="+cursor)
		for _, key := range page.Keys {
			found[key.Key] = key
		}
		cursor = page.NextCursor
	}
	equal(t, "the number of keys", len(found), 2)
	equal(t, "what would go", ids(found["slot-9"].Erased), "[done seven]")
	equal(t, "what would stay", ids(found["slot-9"].Spared), "[eight]")
	equal(t, "whether the series would go", found["weekly"].Series != nil, true)

	operation := post[wire.Operation](r, "/v1/erase/all", `{"tag": "patient:7", "wait": true}`)
	equal(t, "the outcomes", fmt.Sprint(operation.Outcomes), "map[erased:2 spared:1]")
	equal(t, "what has stayed", ids(r.timeline("remind", "slot-9").Actions), "[eight]")
	equal(t, "keys in a second preview", len(get[wire.ErasePreview](r, "/v1/erase/preview?tag=patient:7").Keys), 0)
	r.refused(r.do(http.MethodGet, "/v1/erase/preview", ""), http.StatusBadRequest, "tag", "empty selector")
}

func TestEveryRouteOfAKeyRefusesAnotherTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind": "k", "key": "1001", "after": "1h", "tenant": "a"}`)
	for route, fields := range map[string]string{
		"schedule": `, "after": "1h"`, "reschedule": `, "after": "1h"`, "update": `, "payload": 1`,
		"cancel": "", "skip": "", "retry": "", "compensate": "", "erase": "", "pause": "", "resume": "",
	} {
		got := r.do(http.MethodPost, "/v1/"+route, `{"kind": "k", "key": "1001", "tenant": "b"`+fields+`}`)
		r.refused(got, http.StatusBadRequest, "tenant", "another tenant")
	}
	r.refused(r.do(http.MethodPost, "/v1/pause", `{"kind": "k", "tenant": "b"}`), http.StatusBadRequest, "tenant", "needs a key")
}

func TestAnswersTellOfWhatIsSparedSupersededOrKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	old := r.schedule("price", "sku", 0, "100")
	extended := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind": "price", "key": "sku", "after": "1m", "payload": 80}`)
	equal(t, "the spared action", extended.Spared[0].ID, old.ID)

	r.handleFailing("price")
	r.Advance(time.Hour)
	retry := func(fields string) action.Outcome {
		return post[wire.Result](r, "/v1/retry", `{"kind": "price", "key": "sku", "id": "`+old.ID+`"`+fields+`}`).Outcome
	}
	equal(t, "a plain retry", retry(""), action.Superseded)
	equal(t, "a retry by force", retry(`, "force": true`), action.Retried)

	stamp := r.Now().Format(time.RFC3339Nano)
	r.Advance(time.Second)
	later := r.schedule("price", "sku", time.Hour, "60")
	erased := post[wire.EraseResult](r, "/v1/erase", `{"kind": "price", "key": "sku", "issued_at": "`+stamp+`"}`)
	equal(t, "the spared action", erased.Spared[0].ID, later.ID)
}
