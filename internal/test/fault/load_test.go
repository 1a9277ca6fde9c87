//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

const (
	// actionsPerKey is a little under what a near script has on average. It sets the pace.
	actionsPerKey = 2.0
	// A key is in flight until it has been read at rest, so the load eases when the workers or the readers fall behind.
	// Otherwise each key that waits would add readings, which would make the others wait longer.
	nearInFlight = 700
	keysInFlight = 60
	// A group that was held back makes up for it, with its gaps cut to this share and no further.
	shortestGap = 0.7
	reportEvery = 30 * time.Second
	// bulkyInFlight is small, as hundreds of large writes that are sent again and again would keep a cluster from electing its leaders.
	bulkyInFlight = 64
	// leastBulkyKeys fills about six of a NATS server's blocks on each shard.
	leastBulkyKeys = 800
	// erasingKeysPerSecond bounds the keys that may draw an erase, which about one in twelve does. Three
	// nodes each rewrite a block for every erased record, so a dozen erases a second take two cores.
	erasingKeysPerSecond = 15
	// shortestLoad spreads those keys out, however few the faults are.
	shortestLoad = time.Minute
	// Far keys come in bursts, so that some blocks have many and others have none.
	farBurst      = 500
	farBurstEvery = time.Minute
)

// group is a run of keys with the same sort of script.
type group struct {
	name string
	// inFlight is how many of its keys may be in flight.
	inFlight int
	script   func(*rand.Rand, *key, time.Time)
	// starts says how long after the beginning of the load a key starts.
	starts func(number int) time.Duration
}

func (l *load) groups() []group {
	every := func(gap time.Duration) func(int) time.Duration {
		return func(number int) time.Duration { return time.Duration(number) * gap }
	}
	sparse := func(gap time.Duration) time.Duration { return gap * time.Duration(l.sparseness) }
	gap := time.Duration(float64(l.span) * actionsPerKey / float64(l.actions))
	near := func(r *rand.Rand, k *key, start time.Time) {
		nearScript(r, k, start, gap.Seconds()*erasingKeysPerSecond/float64(l.sparseness))
	}
	return []group{
		{"near", nearInFlight, near, every(gap)},
		{"bulky", bulkyInFlight, bulkyScript, every(sparse(min(l.span/leastBulkyKeys, 100*time.Millisecond)))},
		{"series", keysInFlight, seriesScript, every(sparse(time.Second))},
		{"debounce", keysInFlight, debounceScript, every(sparse(250 * time.Millisecond))},
		{"digest", keysInFlight, digestScript, every(sparse(500 * time.Millisecond))},
		{"sequence", keysInFlight, sequenceScript, every(sparse(time.Second))},
		{"countdown", keysInFlight, countdownScript, every(sparse(time.Second))},
		{"tag", keysInFlight, tagScript, every(sparse(500 * time.Millisecond))},
		{"shared", keysInFlight, sharedScript, every(sparse(250 * time.Millisecond))},
		{"superseded", keysInFlight, supersededScript, every(sparse(time.Second))},
		{"sealed", keysInFlight, sealedScript, every(sparse(2 * time.Second))},
		{"partial", keysInFlight, partialEraseScript, every(sparse(2 * time.Second))},
		{"erased-tag", keysInFlight, eraseAllScript, every(sparse(2 * time.Second))},
		{"far", farBurst, farScript, func(number int) time.Duration {
			return time.Duration(number/farBurst)*sparse(farBurstEvery) + time.Duration(number%farBurst)*sparse(8*time.Millisecond)
		}},
	}
}

// load is the clients' work in one run.
type load struct {
	plan
	seed uint64
	// span is the time over which the actions are spread.
	span time.Duration
	// pulls says that there are workers that pull.
	pulls bool

	began                  time.Time
	acknowledged, inFlight atomic.Int64
	playing, watching      sync.WaitGroup
}

// run starts keys until the faults are over and enough actions are acknowledged, and returns when all have had their commands.
func (l *load) run(t *testing.T, cs *clients, faultsOver context.Context) []*key {
	watches, endWatches := context.WithCancel(t.Context())
	defer l.watching.Wait()
	defer endWatches()
	loading, endLoad := context.WithCancel(t.Context())

	l.began = time.Now()
	groups := l.groups()
	keys := make([][]*key, len(groups))
	var starting sync.WaitGroup
	for i, g := range groups {
		starting.Go(func() {
			l.pace(loading, g, func(number int, atRest func()) {
				k := l.newKey(g, number, uint64(number*len(groups)+i))
				keys[i] = append(keys[i], k)
				played := make(chan struct{})
				l.playing.Go(func() {
					defer close(played)
					l.acknowledged.Add(cs.play(t, k))
				})
				l.watching.Go(func() {
					defer atRest()
					cs.watch(watches, k, played)
				})
			})
		})
	}
	l.awaitEnough(t, faultsOver)
	endLoad()
	starting.Wait()
	l.playing.Wait()
	return slices.Concat(keys...)
}

// pace starts a group's keys, each at its time or when there is room for it, until the context ends.
func (l *load) pace(ctx context.Context, g group, start func(number int, atRest func())) {
	slots := semaphore.NewWeighted(int64(g.inFlight))
	next := l.began
	for number := 0; retry.Pause(ctx, time.Until(next)) == nil && ctx.Err() == nil; number++ {
		if !slots.TryAcquire(1) {
			if slots.Acquire(ctx, 1) != nil {
				return
			}
			next = time.Now()
		}
		l.inFlight.Add(1)
		start(number, func() {
			l.inFlight.Add(-1)
			slots.Release(1)
		})
		gap := g.starts(number+1) - g.starts(number)
		next = next.Add(time.Duration(float64(gap) * shortestGap))
		if planned := l.began.Add(g.starts(number + 1)); planned.After(next) {
			next = planned
		}
	}
}

// newKey gives the workers that pull half of the keys that they can handle. They have no undo, and save no progress.
func (l *load) newKey(g group, number int, stream uint64) *key {
	r := rand.New(rand.NewPCG(l.seed, stream))
	k := &key{kind: plainKind, name: fmt.Sprint(g.name, "-", number), number: number}
	g.script(r, k, time.Now())
	savesProgress := slices.ContainsFunc(k.commands, func(c command) bool { return c.task.GivesUp })
	if l.pulls && k.kind != undoKind && !savesProgress && r.IntN(2) == 0 {
		k.kind = pulledKind
	}
	return k
}

// awaitEnough returns when the load may end, or the test has failed.
func (l *load) awaitEnough(t *testing.T, faultsOver context.Context) {
	reported := l.began
	for !t.Failed() && retry.Pause(t.Context(), lookAgain) == nil {
		elapsed, acknowledged := time.Since(l.began), l.acknowledged.Load()
		if time.Since(reported) >= reportEvery {
			reported = time.Now()
			t.Logf("%s %d actions are acknowledged, and %d keys are in flight", clockTime(reported), acknowledged, l.inFlight.Load())
		}
		switch {
		case faultsOver.Err() == nil || elapsed < l.span:
		case acknowledged >= int64(l.actions):
			return
		case elapsed > 4*l.span+5*testkit.Patience:
			t.Errorf("only %d of %d actions were acknowledged in %s", acknowledged, l.actions, elapsed)
		}
	}
}

// play gives each of a key's commands at its time, and returns how many actions were acknowledged.
func (cs *clients) play(t *testing.T, k *key) (acknowledged int64) {
	var commands sync.WaitGroup
	for place := range k.commands {
		commands.Go(func() { cs.give(t, k, place) })
	}
	commands.Wait()
	for place := range k.commands {
		if k.isAcknowledged(place) {
			acknowledged++
		}
	}
	return acknowledged
}
