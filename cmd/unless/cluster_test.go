//go:build unix

package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

func (s *instance) awaitStatus(path string, want int) {
	s.t.Helper()
	testkit.Eventually(s.t, path+" answers "+http.StatusText(want), func() bool {
		status, _ := s.request(http.MethodGet, path, "")
		return status == want
	})
}

func (s *instance) awaitStats(text string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the stats say "+text, func() bool {
		stats := s.run("stats")
		testkit.Receive(s.t, stats.ended)
		return strings.Contains(stats.output(), text)
	})
}

func TestThreeServersMakeACluster(t *testing.T) {
	t.Parallel()
	peers, addresses := testkit.Peers(t), testkit.Peers(t)
	secretFile := writeFile(t, "secret", "\uFEFF"+testkit.ClusterSecret+"\r\n")
	start := func(i int, env []string, args ...string) *instance {
		args = append(args, "--listen", addresses[i], "--shards", "2", "--peer-listen", peers[i], "--peers", strings.Join(peers, ", "))
		url := "http://" + addresses[i]
		return &instance{process: launchServer(t, env, args...), url: url, env: []string{"UNLESS_SERVER=" + url}}
	}
	start(0, nil).expect(1, "needs a secret", "UNLESS_CLUSTER_SECRET")
	lacks(t, start(0, nil, "--cluster-secret-file", "hunter2").expect(1, "cannot be read").output(), "hunter2")

	secret := []string{"UNLESS_CLUSTER_SECRET=" + testkit.ClusterSecret}
	third := start(2, secret)
	third.await("waiting for peers")
	contains(t, third.output(), peers[0], peers[1])
	third.awaitStatus("/livez", http.StatusOK)
	third.awaitStatus("/readyz", http.StatusServiceUnavailable)

	first, second := start(0, nil, "--cluster-secret-file", secretFile), start(1, secret)
	for _, node := range []*instance{first, second, third} {
		node.await("listening on")
		node.awaitStatus("/readyz", http.StatusOK)
	}
	first.awaitStats("Every shard has 3 current copies")
	first.do("stats", 0, "node-1", "node-2", "node-3")

	third.signal(syscall.SIGTERM).expect(0)
	first.awaitStats("node-3 is unreachable")
	first.awaitStats("in 2 of 2 shards, and the worst has 2 current copies")
	first.awaitStatus("/healthz", http.StatusOK)
	first.post("schedule", `{"kind": "unless-demo", "key": "k", "after": "0s"}`, action.Scheduled)
	second.awaitState("unless-demo", "k", action.StateCompleted)

	second.signal(syscall.SIGTERM).expect(0)
	first.awaitStats("a cluster needs two of its three nodes")
	lacks(t, first.run("stats").expect(0).output(), "The others carry on", "Start a process")
	first.awaitStatus("/readyz", http.StatusServiceUnavailable)
	lacks(t, first.output()+second.output()+third.output(), testkit.ClusterSecret)
}

func TestAFolderKeepsToTheBrokerThatHasItsActions(t *testing.T) {
	t.Parallel()
	url, used, unused := startNATS(t, &natsserver.Options{}), t.TempDir(), t.TempDir()
	alone := serve(t, nil, "--data", used)
	alone.post("schedule", `{"kind": "expire", "key": "k", "after": "1h"}`, action.Scheduled)
	alone.signal(syscall.SIGTERM).expect(0)
	launchServer(t, nil, "--data", used, "--nats", url).expect(1, "--nats would not run", "unless backup --final")
	peers := testkit.Peers(t)
	launchServer(t, []string{"UNLESS_CLUSTER_SECRET=" + testkit.ClusterSecret},
		"--data", used, "--peer-listen", peers[0], "--peers", strings.Join(peers, ",")).expect(1, "unless backup --final")
	serve(t, nil, "--data", used).awaitState("expire", "k", action.StateWaiting)

	serve(t, nil, "--data", unused).signal(syscall.SIGTERM).expect(0)
	serve(t, nil, "--data", unused, "--nats", url).signal(syscall.SIGTERM).expect(0)
	launchServer(t, nil, "--data", unused).expect(1, "was used with --nats", "unless backup --final")
}
