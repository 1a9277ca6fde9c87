package index

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

func TestErrorGroupsAreBoundedInNumberAndInWork(t *testing.T) {
	t.Parallel()
	const groups = maxErrorGroups + 3
	tx := filled(t, 2*groups, func(i int) action.Action {
		return action.Action{ID: fmt.Sprint(i), Kind: "k", Key: "key", State: action.StateFailed, IssuedAt: epoch, DueAt: epoch, LastError: strings.Repeat("x", 1+i/2)}
	})
	s := testkit.Must(newSearch(Filter{}))(t)
	if all := testkit.Must(s.errorGroups(tx, maxErrorScan))(t); len(all.Groups) != maxErrorGroups || all.Others != 6 || all.Partial {
		t.Errorf("got %d groups, %d others and partial %v", len(all.Groups), all.Others, all.Partial)
	}
	if some := testkit.Must(s.errorGroups(tx, 10))(t); len(some.Groups) != 5 || !some.Partial {
		t.Errorf("within a budget of 10, got %d groups and partial %v", len(some.Groups), some.Partial)
	}
}
