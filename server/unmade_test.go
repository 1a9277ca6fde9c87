package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
)

type pageWithSeries struct {
	NextCursor string `json:"next_cursor"`
	Series     []struct {
		Key   string    `json:"key"`
		DueAt time.Time `json:"due_at"`
	} `json:"series"`
	MoreSeries bool `json:"more_series"`
}

func (r *rig) seriesInList(query string) string {
	r.t.Helper()
	var found []string
	for _, series := range get[pageWithSeries](r, "/v1/actions?"+query).Series {
		found = append(found, series.Key+" "+series.DueAt.Format("Jan 2 15:04"))
	}
	return strings.Join(found, ", ")
}

func TestARangeTellsOfOccurrencesThatAreNotYetActions(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, key := range []string{"daily", "paused", "skipped"} {
		r.scheduleFields("k", key, `"cron":"0 13 * * *","tenant":"z"`)
	}
	r.scheduleFields("k", "once", `"cron":"0 13 * * *","tenant":"z","count":1`)
	r.scheduleFields("k", "made", `"cron":"0 10 * * *","tenant":"z"`)
	r.scheduleFields("k", "twice", `"cron":"0 9,11 * * *","tenant":"z"`)
	r.scheduleFields("k", "other", `"cron":"0 13 * * *","tenant":"y"`)
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"k","key":"paused"}`)
	post[wire.SkipResult](r, "/v1/skip", `{"kind":"k","key":"skipped","at":"2030-01-02T13:00:00Z"}`)

	const tomorrow = "tenant=z&due_from=tomorrow&due_to=tomorrow&tz=UTC"
	equal(t, "tomorrow", r.seriesInList(tomorrow), "twice Jan 2 11:00, daily Jan 2 13:00")
	equal(t, "today", r.seriesInList("due_to=today&tz=UTC"), "")
	equal(t, "far ahead", r.seriesInList("tenant=y&due_from=2031-05-05T13:00:00Z"), "other May 5 13:00")
	equal(t, "with no range", r.seriesInList("tenant=z"), "")
	equal(t, "in another state", r.seriesInList(tomorrow+"&state=failed"), "")
	cursor := get[pageWithSeries](r, "/v1/actions?limit=1&"+tomorrow).NextCursor
	equal(t, "on the second page", r.seriesInList(tomorrow+"&cursor="+cursor), "")

	const filter = `"filter":{"tenant":"z","due_from":"tomorrow","due_to":"tomorrow","tz":"UTC"}`
	r.foreseenAndDone(`"command":"retry",`+filter, "")
	r.foreseenAndDone(`"command":"cancel",`+filter, "2 cancelled, 2 skipped, 2 series_goes_on")
}

func TestAListSaysThatARangeHasMoreSeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for i := range 51 {
		r.scheduleFields("k", fmt.Sprint(i), `"cron":"0 13 * * *"`)
	}
	page := get[pageWithSeries](r, "/v1/actions?due_from=tomorrow&tz=UTC")
	equal(t, "series", len(page.Series), 50)
	equal(t, "more", page.MoreSeries, true)
	r.foreseenAndDone(`"command":"cancel","filter":{"kind":"k","due_from":"tomorrow","tz":"UTC"}`, "51 series_goes_on")
}
