package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// slowWorker pulls one job at a time, and dawdles before each claim and each finish. It fails the first attempt at the
// key "flaky". The returned function lists what it has run.
func (r *rig) slowWorker() (ran func() string) {
	const dawdle = 30 * time.Millisecond
	var mu sync.Mutex
	var runs []string
	start := r.Now()
	testkit.Run(r.t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			time.Sleep(dawdle)
			var claimed wire.ClaimResult
			_ = json.Unmarshal((<-r.poll(ctx, "/v1/claim", `{"kind":"job","wait":"15s"}`)).body, &claimed)
			for _, j := range claimed.Jobs {
				time.Sleep(dawdle)
				mu.Lock()
				runs = append(runs, fmt.Sprint(j.Action.Key, "@", r.Now().Sub(start).Truncate(time.Minute)))
				mu.Unlock()
				result := success
				if j.Action.Key == "flaky" && j.Action.Attempt == 1 {
					result = `"result":"error"`
				}
				<-r.poll(ctx, "/v1/finish", fmt.Sprintf(`{"token":%q,%s}`, j.Token, result))
			}
		}
		return nil
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(runs, " ")
	}
}

func TestAdvanceKeepsPaceWithAWorkerThatPulls(t *testing.T) {
	for _, servers := range []int{1, 2} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			r := newPulled(t)
			if servers == 2 {
				r = r.another().allowPull()
			}
			r.schedule("job", "now", 0, "1")
			r.schedule("job", "flaky", time.Hour, "1")
			r.schedule("job", "next", time.Hour+30*time.Minute, "1")
			r.schedule("job", "last", 2*time.Hour, "1")
			ran := r.slowWorker()
			r.Advance(2 * time.Hour)
			equal(t, "runs", ran(), "now@0s flaky@1h0m0s flaky@1h0m0s next@1h30m0s last@2h0m0s")
			equal(t, "history", r.history("last"), "Scheduled Started Completed")
		})
	}
}

func TestAdvanceKeepsPaceWithTheRateOfAPulledKind(t *testing.T) {
	r := newPulled(t, scheduler.Rate(1, time.Hour))
	ran := r.slowWorker()
	for i := range 3 {
		r.schedule("job", "k"+fmt.Sprint(i), time.Duration(i+1)*time.Second, "1")
	}
	r.Advance(day)
	equal(t, "runs", ran(), "k0@0s k1@1h0m0s k2@2h0m0s")
}

func TestAFakeClockStandsStillWhileItsStampsRise(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	first, second := get[wire.TimeResult](r, "/v1/time"), get[wire.TimeResult](r, "/v1/time")
	equal(t, "fake", first.Fake, true)
	equal(t, "the clock", second.Now, first.Now)
	equal(t, "the later stamp", second.Stamp, "2030-01-01T12:00:00.000001Z")

	r.handle("job")
	stamped := fmt.Sprintf(`{"kind":"job","issued_at":%q,`, second.Stamp)
	once := post[wire.ScheduleResult](r, "/v1/schedule", stamped+`"key":"once","after":"1d"}`)
	equal(t, "the fire time", once.Action.DueAt, r.Now().Add(day))
	post[wire.ScheduleResult](r, "/v1/schedule", stamped+`"key":"daily","every":"1d"}`)
	r.Advance(2 * day)
	equal(t, "occurrences", strings.Count(r.history("daily"), "Completed"), 2)

	r.refused(r.do(http.MethodPost, "/v1/test/advance", `{"by":"1h"}`), http.StatusNotFound, "", "no route")
}
