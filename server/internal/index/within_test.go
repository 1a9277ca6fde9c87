package index

import (
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestListWithinKindsSeeksEachKindAndDoesNotSort(t *testing.T) {
	t.Parallel()
	tx, within := filled(t, 0, nil), Within{"mail", "push"}
	check := func(ranges int, query string, arguments []any) {
		t.Helper()
		if plan := strings.Join(planOf(t, tx, query, arguments...), "\n"); strings.Count(plan, "(kind=? AND state=? AND") != ranges || strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("want %d seeks and no sort, not\n%s", ranges, plan)
		}
	}
	s := testkit.Must(newSearch(Filter{Within: within}))(t)
	check(2*len(s.states), s.walkTimes(), s.arguments(1))
	check(2*len(s.states), s.walkKeys(), s.arguments(1))
	query, arguments, err := SeriesFilter{Within: within}.query()
	testkit.Check(t, err)
	check(2*3, query, arguments)
}
