//go:build fault && linux

package fault

import (
	"path/filepath"
	"testing"

	"github.com/unless/unless/internal/broker"
)

// startEmbedded starts one process that is the broker and the only worker. The clients reach it by its port.
func startEmbedded(t *testing.T, dir string) *cluster {
	const name = "service"
	n := &node{clientAddr: freeAddrs(t, 1)[0], dataDir: filepath.Join(dir, name)}
	n.process = startWorker(t, workerConfig{Name: name, Dir: dir, DataDir: n.dataDir, Listen: n.clientAddr})
	c := &cluster{nodes: []*node{n}, names: broker.Namespace{Name: namespace}}
	c.observe(t)
	return c
}
