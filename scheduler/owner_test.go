package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestEveryCommandOfAnotherTenantIsRefusedAndToldNothing(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	ctx, a, b := k.ctx(), scheduler.Tenant("acme"), scheduler.Tenant("b")
	made := k.add("1001", "x", time.Hour, a, scheduler.Tags("private"))
	edit := func(*string) error {
		t.Error("another tenant was given the payload")
		return nil
	}
	for _, err := range []error{
		errorOf(k.Schedule(ctx, "1001", "x", scheduler.After(time.Hour), b)),
		errorOf(k.Cancel(ctx, "1001", b)),
		errorOf(k.Reschedule(ctx, "1001", scheduler.After(0), b)),
		errorOf(k.Update(ctx, "1001", edit, b)),
		errorOf(k.Retry(ctx, "1001", b)),
		errorOf(k.Compensate(ctx, "1001", b)),
		errorOf(k.Skip(ctx, "1001", time.Time{}, b)),
		errorOf(k.PauseSeries(ctx, "1001", b)),
		errorOf(k.ResumeSeries(ctx, "1001", b)),
		errorOf(k.Erase(ctx, "1001", b)),
	} {
		wantRefusal(t, err, "tenant", `put the tenant in the key, as in "b/1001"`)
		if err != nil && (strings.Contains(err.Error(), "acme") || strings.Contains(err.Error(), "private")) {
			t.Errorf("the error tells of the other tenant: %v", err)
		}
	}
	equal(t, "the action", k.stored(made), made)
	equal(t, "the tenant's own update", testkit.Must(k.Update(ctx, "1001", setTo("y"), a))(t).Outcome, action.Updated)
	k.cancel(action.Cancelled, "1001", a)
}

func TestOptionsThatACommandWouldIgnoreAreRefused(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	wantRefusal(t, errorOf(k.s.CancelAll(k.ctx(), patient, scheduler.Tenant("a"))), "tenant", "selector")
	wantRefusal(t, errorOf(k.Erase(k.ctx(), "a", scheduler.ID("one"))), "id", "whole key")
	wantRefusal(t, errorOf(k.Erase(k.ctx(), "a", scheduler.IssuedAt(time.Time{}))), "issued_at", "zero time")
}
