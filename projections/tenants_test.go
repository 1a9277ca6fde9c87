package projections_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

func TestStatsGiveTheTenantsWithTheLargestBacklogs(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	stats, _ := startStats(t, env.Scheduler().Store(), projections.StatsConfig{})
	kind := define(t, env.Scheduler(), "remind")
	schedule := func(tenant string, minutes int) {
		testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(tenant, minutes), 0, scheduler.After(time.Duration(minutes)*time.Minute), scheduler.Tenant(tenant)))(t)
	}
	expect := func(want ...projections.TenantStats) {
		t.Helper()
		if got := readKind(t, stats, "remind").Tenants; !slices.Equal(got, want) {
			t.Errorf("the tenants are %v, want %v", got, want)
		}
	}
	var small []projections.TenantStats
	for _, name := range "abcdefghijk" {
		schedule(string(name), 5)
		small = append(small, projections.TenantStats{Tenant: string(name), Backlog: 1, BacklogAge: 5 * time.Minute})
	}
	for _, minutes := range []int{2, 1, 3, 60} {
		schedule("large", minutes)
		schedule("", minutes)
	}
	expect()

	env.Advance(10 * time.Minute)
	expect(slices.Insert(slices.Clone(small[:9]), 0, projections.TenantStats{Tenant: "large", Backlog: 3, BacklogAge: 9 * time.Minute})...)
	for _, key := range []string{"large1", "large60", "a5"} {
		testkit.Must(kind.Cancel(t.Context(), key, scheduler.Force()))(t)
	}
	expect(slices.Insert(slices.Clone(small[1:10]), 0, projections.TenantStats{Tenant: "large", Backlog: 2, BacklogAge: 8 * time.Minute})...)

	testkit.Check(t, kind.Handle(succeed))
	env.Advance(time.Second)
	expect()
}
