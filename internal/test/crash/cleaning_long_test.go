//go:build fault

package crash

import (
	"flag"
	"testing"

	"github.com/unless/unless/embedded"
)

var kills = flag.Int("kills", 6, "how often the long test kills a cleaner, for each sync setting")

func TestManyKillsDuringCleaningReviveAndLoseNothing(t *testing.T) {
	t.Parallel()
	for _, sync := range []embedded.Sync{embedded.SyncAlways, embedded.SyncInterval} {
		t.Run(string(sync), func(t *testing.T) {
			t.Parallel()
			killDuringCleaning(t, nodeConfig{Sync: sync}, *kills)
		})
	}
}
