package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
)

func TestListsAndErrorsTakeDaysInAZone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleFailing("mail")
	// It is noon in UTC.
	for key, hours := range map[string]time.Duration{"failed": 1, "midnight": 12, "morning": 26, "night": 40} {
		r.schedule("mail", key, hours*time.Hour, "1")
	}
	r.Advance(2 * time.Hour)
	for query, want := range map[string]string{
		"due_from=today&due_to=today&tz=UTC":                    "failed",
		"due_from=tomorrow&due_to=Tomorrow&tz=UTC":              "midnight morning",
		"due_from=tomorrow&due_to=tomorrow&tz=America/New_York": "morning night",
		"due_from=tomorrow&due_to=tomorrow+9:00&tz=-05:00":      "morning",
		"due_from=yesterday&due_to=yesterday&tz=+14:00":         "",
		"due_to=now": "failed",
		"due_from=now&key_prefix=m&due_to=2030-01-02T00:00:00Z": "midnight",
	} {
		keys := showAll(get[wire.Page](r, "/v1/actions?"+query).Actions, func(a wire.Action) string { return a.Key })
		equal(t, query, strings.Join(keys, " "), want)
	}
	for query, want := range map[string]int{"due_to=now": 1, "due_from=now": 0, "due_from=now&key_prefix=f": 0} {
		equal(t, "groups of "+query, len(get[wire.ErrorGroups](r, "/v1/errors?"+query).Groups), want)
	}
}

func TestALabelThatWasPastedWithABlankIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"a","after":"1h","tenant":"acme","tags":["vip","odd","odd "]}`)
	for _, path := range []string{"actions", "errors", "series", "erase/preview"} {
		r.refused(r.do(http.MethodGet, "/v1/"+path+"?tag=vip+", ""), http.StatusBadRequest, "tag", `did you mean "vip"`)
	}
	for _, path := range []string{"cancel/all", "erase/all"} {
		r.refused(r.do(http.MethodPost, "/v1/"+path, `{"tenant":"\u200bacme\n"}`), http.StatusBadRequest, "tenant", "a blank")
	}
	equal(t, "with a tag that has a space", len(get[wire.Page](r, "/v1/actions?tag=odd+").Actions), 1)
	equal(t, "with an unknown tag", len(get[wire.Page](r, "/v1/actions?tag=other+").Actions), 0)
}

func TestATokenIsToldWhatItMayDo(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	caller := func(secret string) *wire.Caller {
		return decoded[wire.Stats](r, r.do(http.MethodGet, "/v1/stats", "", "Authorization", "Bearer "+secret), http.StatusOK).Caller
	}
	equal(t, "an admin", caller("admin"), nil)
	equal(t, "a reader", fmt.Sprint(*caller("read")), "{read [read] []}")
	equal(t, "a limited admin", fmt.Sprint(caller("limited").Roles, caller("limited").Kinds[:2]), "[read schedule work admin] [mine ours]")
	paused := r.do(http.MethodPost, "/v1/pause", `{"kind":"mine"}`, "Authorization", "Bearer read")
	r.refused(paused, http.StatusForbidden, "", "admin for a whole kind")
}
