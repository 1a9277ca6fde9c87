//go:build release && unix

package crash

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// endOfLog opens no scheduler, which would wait for the old release to stop.
func endOfLog(t *testing.T, url string) uint64 {
	t.Helper()
	conn := testkit.Must(nats.Connect(url))(t)
	defer conn.Close()
	c := client{t: t, js: testkit.Must(jetstream.New(conn))(t)}
	return c.end()
}

func TestUpgradeCutsPastWhatTheOldReleaseSwept(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Second}
	old := startProgram(t, buildOldNode(t, oldRelease), config)
	cancelled := cancelInWaves(old)
	swept := endOfLog(t, old.url)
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

func TestUpgradeOfAKilledFolderRunsEveryAction(t *testing.T) {
	t.Parallel()
	for _, release := range []string{oldRelease, format2Release} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			config := nodeConfig{Dir: t.TempDir(), Idle: true}
			old := startProgram(t, buildOldNode(t, release), config)
			keys := keysOf("visit", 40)
			cancelled, due, far := keys[:10], keys[10:30], keys[30:]
			for _, key := range far {
				old.schedule(key, payloadOf(key, 100), year)
			}
			for _, key := range cancelled {
				old.schedule(key, payloadOf(key, 100), year)
				old.cancel(key)
			}
			old.run()
			old.schedule("first", "", 0)
			testkit.Eventually(t, "the old release has run an action", func() bool { return len(old.ran()) > 0 })
			old.kill()
			old = startProgram(t, buildOldNode(t, release), config)
			for _, key := range due {
				old.schedule(key, payloadOf(key, 100), 0)
			}
			old.kill()

			// The first new process is killed as soon as it has raised the format.
			start(t, config).kill()
			p := start(t, config)
			for _, key := range far {
				p.want(action.Rescheduled, order{Verb: "reschedule", Key: key, At: time.Now()})
			}
			p.run()
			ran := map[string]string{}
			testkit.Eventually(t, "all that waited has run", func() bool {
				for _, r := range p.ran() {
					ran[r.Key] = r.Payload
				}
				delete(ran, "first") // The kill may have come before its result was stored.
				return len(ran) >= len(due)+len(far)
			})
			for _, key := range slices.Concat(due, far) {
				if ran[key] != payloadOf(key, 100) {
					t.Errorf("%s ran with the payload %.40q", key, ran[key])
				}
			}
			for _, key := range cancelled {
				p.want(action.Cancelled, order{Verb: "cancel", Key: key})
			}
		})
	}
}

func TestUpgradeWaitsForAnOldProcessAndThenKeepsItOut(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	program, member := buildOldNode(t, format2Release), nodeConfig{URL: broker.URL()}
	old := startProgram(t, program, member)
	old.schedule("first", "", 0)
	testkit.Eventually(t, "the old process is running", func() bool { return len(old.ran()) > 0 })

	brief, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err := scheduler.New(brief, broker.JetStream(), scheduler.Config{Logger: testkit.Logger(t)})
	if err == nil || !strings.Contains(err.Error(), "an earlier release is still running") {
		t.Fatalf("beside an old process, the start gave %v", err)
	}

	old.kill()
	testkit.Scheduler(t, broker.JetStream(), scheduler.Config{})
	again := exec.CommandContext(t.Context(), program)
	again.Env = append(os.Environ(), nodeVariable+"="+string(testkit.Must(json.Marshal(member))(t)))
	printed, err := again.CombinedOutput()
	if err == nil || !strings.Contains(string(printed), "no usable unless.shards") {
		t.Errorf("after the upgrade, the old release gave %v and %s", err, printed)
	}
}
