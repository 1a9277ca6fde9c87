package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// onKey is the body of a command for the key "a" of the kind "k".
func onKey(fields string) string {
	return strings.TrimSuffix(`{"kind":"k","key":"a",`+fields, ",") + `}`
}

func (r *rig) declare(fields string) wire.ScheduleResult {
	r.t.Helper()
	return post[wire.ScheduleResult](r, "/v1/schedule", onKey(fields))
}

func clockOf(t time.Time) string { return t.Format("Jan 2 15:04") }

// ran lists the key's completed actions, each with its fire time and its payload.
func (r *rig) ran() string {
	var lines []string
	for _, a := range r.timeline("k", "a").Actions {
		if a.State == action.StateCompleted {
			lines = append(lines, strings.TrimSpace(a.DueAt.Format("15:04 ")+string(a.Payload)))
		}
	}
	return strings.Join(lines, ", ")
}

func (r *rig) event(wanted action.EventType) wire.Event {
	r.t.Helper()
	for _, event := range r.timeline("k", "a").Events {
		if event.Type == wanted {
			return event
		}
	}
	r.t.Fatalf("the timeline has no %s", wanted)
	return wire.Event{}
}

func TestASeriesIsShownAsItWasDeclared(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	const payload = `{ "plan": "<pro>" }`
	const fields = `"every":"1mo","tz":"Europe/Berlin","at":"2030-01-31T09:00:00+01:00","until":"2031-01-01T00:00:00Z",` +
		`"catch_up":"all","jitter":"5m","give_up_after":"1d","payload":` + payload
	result := r.declare(fields)
	first := time.Date(2030, 1, 31, 8, 0, 0, 0, time.UTC)
	want := wire.Series{
		ID: result.Action.SeriesID, Kind: "k", Key: "a", State: action.SeriesStateActive, IssuedAt: r.Now(), NextDueAt: first,
		Recurrence: wire.Recurrence{
			Every: wire.Interval{Months: 1}, TimeZone: "Europe/Berlin", At: first, Until: time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC),
			CatchUp: action.CatchUpAll, Jitter: wire.Duration(5 * time.Minute),
		},
	}
	equal(t, "outcome", result.Outcome, action.Scheduled)
	equal(t, "series", fmt.Sprint(*result.Series), fmt.Sprint(want))
	equal(t, "listed series", fmt.Sprint(get[wire.SeriesPage](r, "/v1/series").Series), fmt.Sprint([]wire.Series{want}))
	equal(t, "listed occurrence", get[wire.Page](r, "/v1/actions").Actions[0].SeriesID, want.ID)
	want.Payload = []byte(payload)
	equal(t, "timeline's series", fmt.Sprint(*r.timeline("k", "a").Series), fmt.Sprint(want))
	declared := r.event(action.SeriesDeclared)
	equal(t, "event", fmt.Sprint(declared.SeriesID, *declared.Recurrence, declared.GiveUpAfter), fmt.Sprint(want.ID, want.Recurrence, wire.Duration(day)))
	equal(t, "repeat", r.declare(fields).Outcome, action.Duplicate)

	items := post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[{"kind":"k","key":"b","cron":"@daily"},
		{"kind":"k","key":"c","after":"1h"},{"kind":"k","key":"d","after":"1h","tz":"UTC"}]}`).Results
	equal(t, "series in a batch", items[0].Series.Recurrence, wire.Recurrence{Cron: "@daily", TimeZone: "UTC", CatchUp: action.CatchUpAll})
	equal(t, "series of a single action", items[1].Series, nil)
	equal(t, "refused item", items[2].Error.Field, "tz")
	equal(t, "series of a plain key", r.timeline("k", "c").Series, nil)
}

func TestSkipUpdateAndCancelSteerASeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	skip := func(fields string) string {
		result := post[wire.SkipResult](r, "/v1/skip", onKey(fields))
		return fmt.Sprint(result.Outcome, " ", clockOf(result.At), " ", result.Action != nil)
	}
	equal(t, "skip with no series", post[wire.SkipResult](r, "/v1/skip", onKey("")), wire.SkipResult{Outcome: action.NotFound})
	r.declare(`"every":"1h","payload":1`)
	equal(t, "skip of the next", skip(""), "cancelled Jan 1 13:00 true")
	equal(t, "skip ahead", skip(`"at":"2030-01-01T16:00:00+01:00"`), "cancelled Jan 1 15:00 false")
	equal(t, "skip off the rule", skip(`"at":"2030-01-01T15:30:00Z"`), "not_found Jan 1 15:30 false")
	equal(t, "skips", fmt.Sprint(showAll(r.timeline("k", "a").Skips, clockOf)), "[Jan 1 13:00 Jan 1 15:00 Jan 1 15:30]")
	equal(t, "update", post[wire.Result](r, "/v1/update", onKey(`"payload":2`)).Outcome, action.Updated)
	r.Advance(4*time.Hour + time.Minute)
	equal(t, "skip of one that ran", skip(`"at":"2030-01-01T16:00:00Z"`), "too_late Jan 1 16:00 true")
	left := r.event(action.OccurrencesLeftOut)
	equal(t, "left out", fmt.Sprint(clockOf(left.Through), " ", left.Count, " ", left.Reason), "Jan 1 15:00 1 skipped")

	equal(t, "series ended", post[wire.CancelResult](r, "/v1/cancel", onKey("")).SeriesEnded, true)
	equal(t, "series of another key ended", post[wire.CancelResult](r, "/v1/cancel", `{"kind":"k","key":"b"}`).SeriesEnded, false)
	r.Advance(2 * time.Hour)
	equal(t, "ran", r.ran(), "14:00 2, 16:00 1")
	equal(t, "state", r.timeline("k", "a").Series.State, action.SeriesStateEnded)
}

func TestAPauseWithAKeyHoldsOnlyThatSeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	equal(t, "pause with no series", fmt.Sprint(post[wire.PauseResult](r, "/v1/pause", onKey(""))),
		fmt.Sprint(wire.PauseResult{Kind: "k", Key: "a", Outcome: action.NotFound}))
	r.declare(`"every":"1h"`)
	r.schedule("k", "other", time.Hour, "")
	change := func(route string) string {
		result := post[wire.PauseResult](r, route, onKey(""))
		return fmt.Sprint(result.Paused, " ", result.Outcome, " ", result.Series.State)
	}
	equal(t, "pause", change("/v1/pause"), "true paused paused")
	r.refused(r.do(http.MethodPost, "/v1/pause", `{"kind":"k","key":null}`), http.StatusBadRequest, "key", "not null")
	r.Advance(90 * time.Minute)
	equal(t, "the kind's other action", r.timeline("k", "other").Actions[0].State, action.StateCompleted)
	equal(t, "resume", change("/v1/resume"), "false resumed active")
	r.Advance(time.Hour)
	equal(t, "ran", r.ran(), "14:00")
}

func TestPreviewGivesTheTimesInUTC(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for body, want := range map[string]string{
		`{"cron":"30 2 * * *","tz":"Europe/Berlin","at":"2030-03-30T00:00:00Z","count":3}`: "[Mar 30 01:30 Mar 31 01:00 Apr 1 00:30]",
		`{"every":"1mo","at":"2030-01-31T09:00:00Z","until":"2030-04-01T00:00:00Z"}`:       "[Jan 31 09:00 Feb 28 09:00 Mar 31 09:00]",
		`{"cron":"@daily","count":1}`:                      "[Jan 2 00:00]",
		`{"cron":"@daily","until":"2030-01-01T13:00:00Z"}`: "[]",
	} {
		equal(t, body, fmt.Sprint(showAll(post[wire.PreviewResult](r, "/v1/preview", body).Times, clockOf)), want)
	}
	equal(t, "default count", len(post[wire.PreviewResult](r, "/v1/preview", `{"every":"1h"}`).Times), 10)
}

func TestSeriesAreListedInPages(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, name := range []string{"k b", "j a", "k a", "j a/%", "k A"} {
		kind, key, _ := strings.Cut(name, " ")
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"every":"1h"}`, kind, key))
	}
	post[wire.PauseResult](r, "/v1/pause", onKey(""))
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"j","key":"a"}`)
	for query, want := range map[string]string{
		"": "k A, j a, k a, j a/%, k b", "kind=k": "k A, k a, k b", "state=paused": "k a", "state=ended": "j a",
		"key_prefix=a": "j a, k a, j a/%", "kind=j&key_prefix=a&state=active": "j a/%", "kind=none": "",
	} {
		var names []string
		for cursor, pages := "", 0; pages == 0 || cursor != "" && pages < 10; pages++ {
			page := get[wire.SeriesPage](r, "/v1/series?limit=1&cursor="+cursor+"&"+query)
			names = append(names, showAll(page.Series, func(s wire.Series) string { return s.Kind + " " + s.Key })...)
			cursor = page.NextCursor
		}
		equal(t, query, strings.Join(names, ", "), want)
	}
	ofActions, ofSeries := get[wire.Page](r, "/v1/actions?limit=1&key_prefix=a").NextCursor, get[wire.SeriesPage](r, "/v1/series?limit=1").NextCursor
	for target, field := range map[string]string{
		"series?state=waiting": "state", "series?kind=a.b": "kind", "series?limit=0": "limit", "series?due_to=1": "due_to",
		"series?cursor=" + ofActions: "cursor", "series?cursor=" + ofSeries[:len(ofSeries)-2]: "cursor", "actions?key_prefix=a&cursor=" + ofSeries: "cursor",
	} {
		r.refused(r.do(http.MethodGet, "/v1/"+target, ""), http.StatusBadRequest, field, "")
	}
}

func TestDebounceAndUpdateChangeAnActionInPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	update := func(fields string) action.Outcome { return post[wire.Result](r, "/v1/update", onKey(fields)).Outcome }
	equal(t, "update of nothing", update(`"payload":null`), action.NotFound)
	const trigger = `"mode":"debounce","after":"10m","max_wait":"15m"`
	first := r.declare(trigger).Action
	equal(t, "listed", get[wire.Page](r, "/v1/actions").Actions[0].IssuedAt, first.IssuedAt)
	r.Advance(8 * time.Minute)
	second := r.declare(trigger).Action
	equal(t, "id and fire time", second.ID+clockOf(second.DueAt), first.ID+"Jan 1 12:15")
	equal(t, "listed again", fmt.Sprint(get[wire.Page](r, "/v1/actions").Actions), fmt.Sprint([]wire.Action{*second}))
	equal(t, "max_wait", r.event(action.TaskScheduled).MaxWait.String(), "15m")
	equal(t, "update of another id", update(`"id":"other","payload":1`), action.NotFound)
	equal(t, "update", update(`"payload":[ 1.0, "<" ]`), action.Updated)
	r.Advance(time.Hour)
	equal(t, "late update", update(`"payload":3`), action.TooLate)
	equal(t, "ran", r.ran(), `12:15 [ 1.0, "<" ]`)
}

func TestRetryNowEndsASnoozeAndADeadlineEndsTheAction(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	calls := make(chan struct{}, 2)
	testkit.Check(t, testkit.Must(r.server.kind("k"))(t).Handle(func(context.Context, *job) error {
		select {
		case calls <- struct{}{}:
			return scheduler.Snooze(6 * time.Hour)
		default:
			return errors.New("called too often")
		}
	}))
	r.declare(`"after":"1m","give_up_after":"7h"`)
	r.Advance(time.Minute)
	equal(t, "retry", post[wire.Result](r, "/v1/retry", onKey("")).Outcome, action.NotFound)
	equal(t, "retry now", post[wire.Result](r, "/v1/retry", onKey(`"now":true`)).Outcome, action.Retried)
	r.Advance(time.Minute)
	equal(t, "calls", len(calls), 2)
	<-calls
	r.Advance(day)
	equal(t, "reason", r.event(action.TaskAborted).Reason, "deadline")
}
