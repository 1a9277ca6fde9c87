//go:build power && linux

package power

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

const (
	readers = 16
	// shownHistory is how many of the last cuts and logs the report of a failure has.
	shownHistory = 4
	// lookAgain spaces the looks at what gives no signal, where each look is costly.
	lookAgain = 200 * time.Millisecond
)

// site is a disk, the node that now runs on it, and all that its nodes have said.
type site struct {
	t       *testing.T
	random  *rand.Rand
	disk    *disk
	config  nodeConfig
	ledger  *ledger
	process *process
	load    *load
	cuts    int
	// history has each cut, the files that it left and the next node's log, for the report of a failure.
	history []string
}

// newSite starts a node on a new disk.
func newSite(t *testing.T, fileSystem string, sync embedded.Sync, beatsAtRisk int) *site {
	stream := uint64(slices.Index(fileSystems, fileSystem))
	s := &site{t: t, random: rand.New(rand.NewPCG(*seed, stream)), disk: newDisk(t, fileSystem), ledger: newLedger(beatsAtRisk)}
	s.config = nodeConfig{Dir: filepath.Join(s.disk.Root, "data"), Sync: sync, BeatFile: s.disk.Image + ".beats"}
	t.Logf("-seed %d", *seed)
	s.start()
	t.Cleanup(func() {
		s.stop()
		if t.Failed() {
			t.Log(strings.Join(s.history[max(len(s.history)-shownHistory, 0):], "\n"))
		}
	})
	return s
}

func (s *site) start() {
	s.process = startProcess(s.t, s.config, s.ledger)
	s.load = &load{process: s.process, life: s.cuts, random: s.random}
}

func (s *site) stop() {
	s.process.kill()
	s.load.callers.Wait()
	if s.process.log.Len() > 0 {
		s.history = append(s.history, "the node logged:\n"+strings.ReplaceAll(s.process.log.String(), s.disk.Root, ""))
		s.process.log.Reset()
	}
}

func (s *site) streams() string { return filepath.Join(s.config.Dir, "jetstream", "$G", "streams") }

// judge ends the test if anything has gone wrong.
func (s *site) judge() {
	s.t.Helper()
	testkit.Check(s.t, s.ledger.verdict())
	if s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *site) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// work checks what the last cut has left, and then puts the node under load for some time.
func (s *site) work(lanes []lane, d time.Duration) {
	s.resume()
	s.load.old = s.ledger.keys(func(e *entry) bool { return e.isFar() && e.latest().stage == waiting })
	s.load.start(lanes...)
	s.awaitRun()
	s.process.pause(d)
	s.awaitHealth()
}

// resume reads each key that is not known to be gone, before anything can change it. It then has the node run.
func (s *site) resume() {
	s.read(s.ledger.keys(func(e *entry) bool { return !e.audited || e.kept.stage != gone }))
	s.process.ask(order{Verb: verbRun})
	s.judge()
}

// awaitRun waits until a handler has begun, since a node that has much to recover would otherwise never get that far.
func (s *site) awaitRun() {
	_, before := s.ledger.tally()
	testkit.Eventually(s.t, "a handler begins", func() bool {
		_, runs := s.ledger.tally()
		return runs > before || s.ledger.verdict() != nil || s.t.Failed()
	})
	s.judge()
}

// read leaves it to the ledger to judge the answers.
func (s *site) read(keys []string) {
	var reading sync.WaitGroup
	for share := range slices.Chunk(keys, len(keys)/readers+1) {
		reading.Go(func() {
			for _, key := range share {
				_, answered := s.process.ask(order{Verb: verbRead, Key: key})
				if !answered {
					return
				}
			}
		})
	}
	reading.Wait()
	s.judge()
}

func (s *site) awaitHealth() {
	for deadline := time.Now().Add(testkit.Patience); ; s.process.pause(lookAgain) {
		health, _ := s.process.ask(order{Verb: verbHealth})
		s.judge()
		if health.Error == "" {
			return
		}
		if health.Held || time.Now().After(deadline) {
			s.t.Fatalf("after cut %d, the node needs an operator: %s", s.cuts, health.Error)
		}
	}
}

// cutAt reports whether the moment came.
func (s *site) cutAt(m moment) bool {
	s.load.start(m.lanes...)
	s.load.lull.Store(m.lull)
	changed := awaitChange(s.process, filepath.Join(s.streams(), m.folders), m.file, m.change)
	if changed != "" && m.firstWrite {
		changed = awaitFirstWrite(s.process, changed)
	}
	if changed == "" {
		s.cut("at any time")
		return false
	}
	s.process.freeze()
	if m.writeBack {
		s.disk.writeBack(changed)
	}
	s.cut("as " + m.name)
	return true
}

// cut cuts the power, and starts the next node.
func (s *site) cut(when string) {
	s.process.freeze()
	help := s.writeBackSome()
	testkit.Check(s.t, s.disk.CutPower())
	s.stop()
	s.judge()
	s.ledger.noteCut()
	s.cuts++
	testkit.Check(s.t, s.disk.Boot())
	s.history = append(s.history, fmt.Sprintf("cut %d came %s, %s, and left:\n%s", s.cuts, when, help, s.disk.listing()))
	s.start()
}

// writeBackSome does what the kernel might have done by itself just before the cut, and says what that was.
func (s *site) writeBackSome() string {
	// The number of files varies, and must not move the seed's later choices.
	choices := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	paths := slices.Sorted(maps.Keys(s.disk.files()))
	switch choices.IntN(4) {
	case 0:
		s.disk.commitJournal()
		return "after a commit of the journal"
	case 1:
		for _, path := range paths {
			if choices.IntN(2) == 0 {
				s.disk.writeBack(path)
			}
		}
		return "after some files were written back"
	case 2:
		for _, path := range paths {
			s.disk.writeBackAllBut(path, choices.Int64N(4*int64(os.Getpagesize())))
		}
		s.disk.commitJournal()
		return "after the files were written back in part"
	}
	return "with nothing written back"
}

// droppedBlocks returns the fewest blocks that have left the head of any log. The broker numbers them from 1.
func (s *site) droppedBlocks() int {
	var dropped []int
	for shard := range shards {
		var numbers []int
		pattern := filepath.Join(s.streams(), fmt.Sprint("*_LOG_", shard), "msgs", "*.blk")
		for _, path := range testkit.Must(filepath.Glob(pattern))(s.t) {
			numbers = append(numbers, testkit.Must(strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".blk")))(s.t))
		}
		if len(numbers) == 0 {
			return 0
		}
		dropped = append(dropped, slices.Min(numbers)-1)
	}
	return slices.Min(dropped)
}

// finish lets the last node work off all that is left, with no new load and no operator.
func (s *site) finish() {
	dropped := s.droppedBlocks()
	s.resume()
	s.awaitNone("has not run to its end", func() []string {
		s.read(s.ledger.keys(func(e *entry) bool { return e.isUnfinished() && time.Now().After(e.dueAt) }))
		return s.ledger.keys((*entry).isUnfinished)
	})
	s.awaitNone("was erased, and its payload is still in a file", s.erasedInFiles)
	all := s.ledger.keys(func(*entry) bool { return true })
	s.read(all)
	s.awaitHealth()

	kept, runs := s.ledger.tally()
	s.t.Logf("%d cuts, %d keys, %d runs; %d keys erased; at least %d blocks cut from each log; answers that had to survive: %v",
		s.cuts, len(all), runs, len(s.erased()), dropped, kept)
}

// awaitNone waits until no key is left.
func (s *site) awaitNone(problem string, left func() []string) {
	deadline := time.Now().Add(longestWait + testkit.Patience)
	for keys := left(); len(keys) > 0; keys = left() {
		if time.Now().After(deadline) {
			s.ledger.accuse(keys, problem)
		}
		s.judge()
		s.awaitHealth()
		s.process.pause(lookAgain)
	}
}

// erased returns the keys whose erase was answered, and was still in force after a cut.
func (s *site) erased() []string {
	return s.ledger.keys(func(e *entry) bool { return e.erased && e.kept.stage == gone })
}

var payloadPattern = regexp.MustCompile(`payload\[([a-z0-9-]+)\]`)

func (s *site) erasedInFiles() []string {
	inFiles := map[string]bool{}
	for path := range s.disk.files() {
		content, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			testkit.Check(s.t, err)
		}
		for _, match := range payloadPattern.FindAllSubmatch(content, -1) {
			inFiles[string(match[1])] = true
		}
	}
	return slices.DeleteFunc(s.erased(), func(key string) bool { return !inFiles[key] })
}
