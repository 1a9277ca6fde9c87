package server

import (
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestAStreamThatResumesPastTheRetentionIsToldOfTheGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	away := r.listen("")
	testkit.Check(t, away.body.Close())
	for _, key := range []string{"a", "b", "c", "d"} {
		r.schedule("pay", key, time.Minute, "")
	}
	r.Advance(time.Minute)
	awaitCut := testkit.MarkLog(t, r.Scheduler())
	r.Advance(12 * day)
	awaitCut()

	refusal := r.refused(r.do(http.MethodGet, "/v1/events?cursor="+away.lastID, ""), http.StatusBadRequest, "cursor", "retention")
	made := r.schedule("pay", "later", time.Hour, "")
	for _, cursor := range []string{adviceIn(refusal), "start", r.listen("cursor=start").lastID} {
		equal(t, "after "+cursor, r.listen("cursor="+cursor).next(), "later TaskScheduled "+made.ID+" waiting")
	}
}

func TestAStreamFromTheStartGetsCarriedEventsThatAnOpenStreamHasHad(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	open := r.listen("")
	far := r.schedule("pay", "far", 400*day, "")
	scheduled := "far TaskScheduled " + far.ID + " waiting"
	equal(t, "the open stream's first", open.next(), scheduled)
	awaitCut := testkit.MarkLog(t, r.Scheduler())
	r.Advance(80 * day)
	awaitCut()

	fromStart := r.listen("cursor=start")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"pay","key":"far"}`)
	cancelled := "far TaskCancelled " + far.ID + " cancelled"
	equal(t, "the first from the start", fromStart.next(), scheduled)
	equal(t, "the second from the start", fromStart.next(), cancelled)
	equal(t, "the open stream's second", open.next(), cancelled)
}

func adviceIn(refusal wire.Problem) string {
	return regexp.MustCompile(`\S+$`).FindString(refusal.Detail)
}
