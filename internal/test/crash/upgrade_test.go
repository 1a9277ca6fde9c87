//go:build release && unix

package crash

import (
	"os"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

func TestUpgradeCutsPastWhatTheOldReleaseSwept(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Second}
	old := startProgram(t, buildOldNode(t), config)
	cancelled := cancelInWaves(old)
	swept := connect(t, old.url).end()
	old.stop()

	// A node that is not in Run does not cut. On a copy, it shows that the folder has the fault.
	uncut := nodeConfig{Dir: t.TempDir(), Idle: true}
	testkit.Check(t, os.CopyFS(uncut.Dir, os.DirFS(config.Dir)))
	p := start(t, uncut)
	p.wantForgotten(cancelled)
	p.schedule("another", "", year)
	p.kill()
	back := start(t, uncut).remembered(cancelled)
	t.Logf("without a cut, a kill brings back %v", back)
	if back == nil {
		t.Fatal("the old release's folder brings nothing back, so this test would show nothing")
	}

	// All that the log has is live, so the cut cannot pay.
	p = start(t, config)
	connect(t, p.url).awaitCutPast(swept)
	p.kill()
	p = start(t, config)
	p.wantForgotten(cancelled)
	connect(t, p.url).wantWaiting(anchor, anchor)
}
