//go:build power && linux

package power

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

var (
	seed = flag.Uint64("seed", uint64(rand.Uint32()), "decides the callers' choices and the cuts; random by default")
	cuts = flag.Int("cuts", 42, "the cuts with sync always, on all file systems together; sync interval gets an eighth as many")
)

const (
	intervalShare = 8
	// intervalBeatsAtRisk is the second that may be lost, and as long again for the sync that ends it.
	intervalBeatsAtRisk = int(2 * time.Second / beatEvery)
	// A run with fewer of these says too little.
	leastDroppedBlocks = 2
	leastErased        = 5
	// extraTime is for how long the cuts go on beyond their number, if the run has not yet shown enough.
	extraTime = 3 * testkit.Patience
)

func TestAPowerCutLosesNothingAcknowledged(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		s := newSite(t, fileSystem, embedded.SyncAlways, 0)
		hits := map[string]int{}
		// A round has a cut of each sort. The first of all finds the node making its folder.
		round := []func(){
			func() {
				s.process.pause(s.between(0, 200*time.Millisecond))
				s.cut("as the node started")
			},
			func() {
				s.work(everydayLanes, s.between(0, 2*time.Second))
				s.cut("at any time")
			},
		}
		for _, m := range moments {
			round = append(round, func() {
				s.work(everydayLanes, s.between(0, time.Second))
				if s.cutAt(m) {
					hits[m.name]++
				}
			})
		}
		lacking := func() string {
			for _, m := range moments {
				if hits[m.name] == 0 {
					return "no cut came as " + m.name
				}
			}
			return s.lacking()
		}
		s.repeat(*cuts/len(fileSystems), lacking, func() { round[s.cuts%len(round)]() })
		t.Logf("aimed cuts: %v", hits)
		s.finish()
	})
}

// The first cut finds a folder that is a few seconds old, so the kernel has not yet written it back by itself.
func TestWithSyncByIntervalAPowerCutLosesOnlyTheLastSecond(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		s := newSite(t, fileSystem, embedded.SyncInterval, intervalBeatsAtRisk)
		s.repeat(*cuts/intervalShare/len(fileSystems), s.lacking, func() {
			life := s.between(3*time.Second, 6*time.Second)
			if s.cuts%2 == 0 {
				// An erase has the broker sync the block that it rewrites, which would hide a missing sync.
				s.work(lanesWithoutErases, life)
				s.cut("at any time")
				return
			}
			s.work(everydayLanes, life)
			s.cutAt(moments[s.random.IntN(len(moments))])
		})
		s.finish()
	})
}

func onEachFileSystem(t *testing.T, test func(t *testing.T, fileSystem string)) {
	for _, fileSystem := range fileSystems {
		t.Run(fileSystem, func(t *testing.T) {
			t.Parallel()
			test(t, fileSystem)
		})
	}
}

// repeat makes a number of cuts, and then more for as long as the run lacks something.
func (s *site) repeat(cuts int, lacking func() string, cut func()) {
	for range cuts {
		cut()
	}
	for deadline := time.Now().Add(extraTime); ; cut() {
		lack := lacking()
		if lack == "" {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%d cuts have shown too little: %s", s.cuts, lack)
		}
	}
}

// lacking says what has yet to happen between the cuts, or "".
func (s *site) lacking() string {
	kept, _ := s.ledger.tally()
	for _, needed := range []stage{waiting, started, completed, cancelled} {
		if kept[needed] == 0 {
			return fmt.Sprintf("no action had to stay %s", needed)
		}
	}
	if erased := len(s.erased()); erased < leastErased {
		return fmt.Sprintf("only %d keys were erased", erased)
	}
	if dropped := s.droppedBlocks(); dropped < leastDroppedBlocks {
		return fmt.Sprintf("only %d blocks were cut from a log", dropped)
	}
	return ""
}
