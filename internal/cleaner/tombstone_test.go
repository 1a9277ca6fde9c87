package cleaner_test

import (
	"strconv"
	"testing"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

func TestCancelledActionsAreCutAlthoughTheirTombstonesMustBeCarried(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	const keys = 50
	for i := range keys {
		key := strconv.Itoa(i)
		p.schedule(key, "renewal", year)
		testkit.Must(p.kind.Cancel(t.Context(), key))(t)
	}
	p.run()
	p.pass(2 * retention)
	testkit.Eventually(t, "their records are below the floor", func() bool { return p.floor() > 2*keys })
}
