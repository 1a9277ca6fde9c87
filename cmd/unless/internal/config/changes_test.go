package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestOnlyAKindThatHasChangedIsDisturbed(t *testing.T) {
	before := testkit.Must(read(example))(t)
	for _, c := range []struct {
		old, next, changes string
		deliversAlike      bool
	}{
		{"[kinds.expire]", "# A comment.\n[kinds.expire]", "[] [] []", true},
		{"[kinds.launch]", "[kinds.start]", "[start] [] [launch]", true},
		{"concurrency = 8", "concurrency = 8\ngrace = '1s'", "[] [expire] []", true},
		{"concurrency = 8", "concurrency = 9", "[] [expire] []", false},
		{`"unlimited"`, "3", "[] [expire] []", false},
	} {
		after := testkit.Must(read(strings.Replace(example, c.old, c.next, 1)))(t)
		changes, alike := fmt.Sprint(after.ChangesFrom(before)), after.DeliversAlike(before, "expire")
		if changes != c.changes || alike != c.deliversAlike {
			t.Errorf("with %q, the changes are %s, and it delivers alike: %t", c.next, changes, alike)
		}
	}
}
