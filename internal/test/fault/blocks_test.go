//go:build fault && linux

package fault

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

// leastDroppedBlocks is asked of each shard. With fewer, a run says little about removal.
const leastDroppedBlocks = 3

// droppedBlocks says how many blocks have left the head of each shard's log. A broker numbers their files from 1.
func (c *cluster) droppedBlocks() []int {
	dropped := make([]int, shards)
	for shard := range dropped {
		// A node that has copied a whole stream from its leader counts afresh, so the highest count holds.
		for _, n := range c.nodes {
			log := c.names.StreamName(fmt.Sprint("LOG_", shard))
			files, _ := filepath.Glob(filepath.Join(n.dataDir, "jetstream", "*", "streams", log, "msgs", "*.blk"))
			var numbers []int
			for _, file := range files {
				if number, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(file), ".blk")); err == nil {
					numbers = append(numbers, number)
				}
			}
			if len(numbers) > 0 {
				dropped[shard] = max(dropped[shard], slices.Min(numbers)-1)
			}
		}
	}
	return dropped
}

// awaitCuts fails the test unless every log is cut by many blocks.
func (c *cluster) awaitCuts(t *testing.T) {
	for began := time.Now(); slices.Min(c.droppedBlocks()) < leastDroppedBlocks; _ = retry.Pause(t.Context(), lookAgain) {
		if time.Since(began) > testkit.Patience {
			t.Errorf("the logs have dropped %v blocks; each should have dropped at least %d", c.droppedBlocks(), leastDroppedBlocks)
			return
		}
	}
}
