//go:build unix && fault

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

// site is the data folders of one server, or of the nodes of a cluster.
type site struct {
	t     *testing.T
	dirs  []string
	peers []string
}

func newSite(t *testing.T, nodes int) *site {
	s := &site{t: t}
	for range nodes {
		s.dirs = append(s.dirs, t.TempDir())
	}
	if nodes > 1 {
		s.peers = testkit.Peers(t)
	}
	return s
}

func (s *site) launch(node int, args ...string) *process {
	args = append(args, "--data", s.dirs[node])
	if s.peers != nil {
		args = append(args, "--peers", strings.Join(s.peers, ","), "--peer-listen", s.peers[node])
	}
	return launchServer(s.t, []string{"UNLESS_CLUSTER_SECRET=" + testkit.ClusterSecret}, args...)
}

func (s *site) launchAll(args ...string) (nodes []*process) {
	for node := range s.dirs {
		nodes = append(nodes, s.launch(node, args...))
	}
	return nodes
}

// hasBegunShard reports whether any node has records of a shard on its disk.
func (s *site) hasBegunShard(shard int) bool {
	for _, dir := range s.dirs {
		blocks, _ := filepath.Glob(fmt.Sprintf("%s/jetstream/$G/streams/UNLESS_default_LOG_%d/msgs/*.blk", dir, shard))
		for _, block := range blocks {
			if info, err := os.Stat(block); err == nil && info.Size() > 0 {
				return true
			}
		}
	}
	return false
}

func serving(p *process) *instance {
	p.t.Helper()
	p.await("listening on ")
	url := strings.TrimSpace(strings.TrimPrefix(p.stdout.String(), "listening on "))
	return &instance{process: p, url: url, env: []string{"UNLESS_SERVER=" + url}}
}

func TestMovingFromOneNodeToThreeRunsEachActionOnce(t *testing.T) {
	const actions = 600
	var mu sync.Mutex
	runs := map[string]int{}
	ran := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(runs)
	}
	target := handle(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		runs[string(body)]++
		mu.Unlock()
		time.Sleep(100 * time.Millisecond) // The work of a handler, so that some are always running.
	})
	webhook := "k=" + target.URL
	old := serve(t, nil, "--shards", "4", "--webhook", webhook)
	var rows strings.Builder
	for i := range actions {
		fmt.Fprintf(&rows, `{"kind":"k","key":"key-%d","after":"%dms","payload":%d}`+"\n", i, 15*i, i)
	}
	old.run("import", writeFile(t, "rows.jsonl", rows.String())).expect(0)
	testkit.Eventually(t, "actions fall due", func() bool { return ran() > 30 })
	file := filepath.Join(t.TempDir(), "move")
	old.run("backup", "--final", file).expect(0)
	t.Logf("%d of %d actions ran in the old place", ran(), actions)

	nodes := newSite(t, 3).launchAll("--restore", file, "--webhook", webhook)
	moved := serving(nodes[0])
	for i := range actions {
		moved.awaitState("k", fmt.Sprint("key-", i), action.StateCompleted)
	}
	testkit.Eventually(t, "the cluster is healthy", func() bool {
		status, _ := moved.request(http.MethodGet, "/healthz", "")
		return status == http.StatusOK
	})
	mu.Lock()
	defer mu.Unlock()
	for i := range actions {
		if got := runs[fmt.Sprint(i)]; got != 1 {
			t.Errorf("action %d ran %d times", i, got)
		}
	}
}

func TestKillsDuringARestore(t *testing.T) {
	const megabytes = 60
	data, file := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	keys := fillFolder(t, data, megabytes)
	old := serving(launchServer(t, nil, "--data", data))
	old.run("backup", "--final", file).expect(0)

	for _, count := range []int{1, 3} {
		t.Run(fmt.Sprint(count, " nodes"), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, count)
			for _, shard := range []int{0, 2} {
				nodes := s.launchAll("--restore", file)
				testkit.Eventually(t, "a shard is being restored", func() bool { return s.hasBegunShard(shard) })
				for _, node := range nodes {
					node.signal(syscall.SIGKILL)
				}
				for _, node := range nodes {
					lacks(t, node.expect(-1).output(), "restored the backup")
				}
			}
			if count == 1 {
				s.launch(0).expect(1, "a restore into it was interrupted")
			}
			// Only the first node has the flag now, and the last is asked.
			last := s.launch(0, "--restore", file)
			for node := 1; node < count; node++ {
				last = s.launch(node)
			}
			restored := serving(last)
			for i := range keys {
				key := fmt.Sprint("key-", i)
				got, want := restored.timeline("k", key), old.timeline("k", key)
				if len(got.Actions) != 1 || !reflect.DeepEqual(got.Actions, want.Actions) || !reflect.DeepEqual(got.Events, want.Events) {
					t.Fatalf("the timeline of %s differs", key)
				}
			}
			restored.do("schedule k new --after 1h", 0)
		})
	}
}
