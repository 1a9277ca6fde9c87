//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"syscall"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestAWorkerFinishesItsJobsAfterTheServerWasKilled(t *testing.T) {
	t.Parallel()
	flags := []string{"--data", t.TempDir(), "--log-level", "debug", "--lease", "1m", "--pull", "flag",
		"--config", writeFile(t, "unless.toml", "[kinds.flag]\nmax_attempts = 1\n[kinds.file]\npull = true\nmax_attempts = 1\ntimeout = '1h'")}
	first := serve(t, nil, flags...)
	tokens := map[string]string{}
	for _, kind := range []string{"flag", "file"} {
		first.post("schedule", `{"kind":"`+kind+`","key":"a","after":"0s"}`, action.Scheduled)
		_, answer := first.request(http.MethodPost, "/v1/claim", `{"kind":"`+kind+`","wait":"15s"}`)
		var claimed wire.ClaimResult
		if testkit.Check(t, json.Unmarshal([]byte(answer), &claimed)); len(claimed.Jobs) != 1 {
			t.Fatalf("the claim got %s", answer)
		}
		tokens[kind] = claimed.Jobs[0].Token
	}
	first.signal(syscall.SIGKILL).expect(-1)

	second := serve(t, nil, flags...)
	for kind, token := range tokens {
		second.post("finish", `{"token":"`+token+`","result":"error","error":"no seats"}`, wire.FinishRecorded)
		second.awaitState(kind, "a", action.StateFailed)
	}
	second.signal(syscall.SIGTERM).expect(0, "no seats")
	lacks(t, first.output()+second.output(), tokens["flag"], tokens["file"], "level=ERROR")
}

func TestAKindIsEitherPulledOrDelivered(t *testing.T) {
	t.Parallel()
	const hook = "a=http://127.0.0.1/hook"
	launchServer(t, nil, "--pull", "a", "--webhook", hook).expect(2, "either pulled or delivered")
	launchServer(t, nil, "--webhook", hook, "--config", writeFile(t, "unless.toml", "kinds.a.pull = true")).expect(2, "either pulled or delivered")
	launchServer(t, nil, "--pull", "a", "--config", writeFile(t, "unless.toml", "kinds.a.concurrency = 2")).expect(2, "fleet_concurrency")
	launchServer(t, nil, "--pull", "a,b").expect(2, "repeat the flag")
}
