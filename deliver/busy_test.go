package deliver_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestRetryAfterHoldsBackItsScope(t *testing.T) {
	t.Parallel()
	const actions, busyFor, concurrency = 120, 5 * time.Second, 4
	for _, c := range []struct {
		scope deliver.RetryScope
		// refuses is the tenant whose requests get a 429 while the receiver is busy. If it is empty, all do.
		refuses                   string
		leastRefused, mostRefused int64
		takenWhileBusy            int64
	}{
		{scope: deliver.RetryScopeAction, leastRefused: actions, mostRefused: actions},
		{scope: deliver.RetryScopeKind, leastRefused: 1, mostRefused: concurrency},
		{scope: deliver.RetryScopeTenant, refuses: "t0", leastRefused: 1, mostRefused: concurrency, takenWhileBusy: actions / 2},
	} {
		t.Run(string(c.scope), func(t *testing.T) {
			t.Parallel()
			env := schedulertest.New(t, schedulertest.Config{})
			free := env.Now().Add(busyFor)
			var refused, taken atomic.Int64
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if left := free.Sub(env.Now()); left > 0 && (c.refuses == "" || c.refuses == r.Header.Get("Unless-Tenant")) {
					refused.Add(1)
					w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(left.Seconds())))
					w.WriteHeader(http.StatusTooManyRequests)
				} else {
					taken.Add(1)
				}
			})
			kind := testkit.Must(scheduler.Define[json.RawMessage](env.Scheduler(), "hook"))(t)
			handler := testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: server.URL, RetryAfter: c.scope}))(t)
			// With one attempt, an action whose wait used it up would never be taken.
			testkit.Check(t, kind.Handle(handler, scheduler.Concurrency(concurrency), scheduler.MaxAttempts(1)))
			for i := range actions {
				testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(i), json.RawMessage("1"), scheduler.After(time.Second), scheduler.Tenant(fmt.Sprint("t", i%2))))(t)
			}

			env.Advance(busyFor - time.Millisecond)
			if n := refused.Load(); n < c.leastRefused || n > c.mostRefused || taken.Load() != c.takenWhileBusy {
				t.Errorf("while it was busy, the receiver refused %d and took %d", n, taken.Load())
			}
			t.Logf("%d of %d were refused", refused.Load(), actions)
			if env.Advance(2 * time.Second); taken.Load() != actions {
				t.Errorf("afterwards, it had taken %d of %d", taken.Load(), actions)
			}
		})
	}
}
