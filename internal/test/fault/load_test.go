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

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

const (
	// actionsPerKey is a little under what a near script has on average. It sets the pace.
	actionsPerKey = 2.0
	keysInFlight  = 4000
	// bulkyInFlight is small, as hundreds of large writes that are sent again and again would keep a cluster from electing its leaders.
	bulkyInFlight = 64
	// leastBulkyKeys fills about six blocks of each shard.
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
	// inFlight is how many of its keys may have commands left.
	inFlight int
	script   func(*rand.Rand, *key, time.Time)
	// starts says how long after the beginning of the load a key starts.
	starts func(number int) time.Duration
}

func allGroups(actions int, span time.Duration) []group {
	every := func(gap time.Duration) func(int) time.Duration {
		return func(number int) time.Duration { return time.Duration(number) * gap }
	}
	gap := time.Duration(float64(span) * actionsPerKey / float64(actions))
	near := func(r *rand.Rand, k *key, start time.Time) {
		nearScript(r, k, start, gap.Seconds()*erasingKeysPerSecond)
	}
	return []group{
		{"near", keysInFlight, near, every(gap)},
		{"bulky", bulkyInFlight, bulkyScript, every(min(span/leastBulkyKeys, 100*time.Millisecond))},
		{"series", keysInFlight, seriesScript, every(time.Second)},
		{"debounce", keysInFlight, debounceScript, every(250 * time.Millisecond)},
		{"tag", keysInFlight, tagScript, every(500 * time.Millisecond)},
		{"shared", keysInFlight, sharedScript, every(250 * time.Millisecond)},
		{"superseded", keysInFlight, supersededScript, every(time.Second)},
		{"sealed", keysInFlight, sealedScript, every(2 * time.Second)},
		{"partial", keysInFlight, partialEraseScript, every(2 * time.Second)},
		{"erased-tag", keysInFlight, eraseAllScript, every(2 * time.Second)},
		{"far", keysInFlight, farScript, func(number int) time.Duration {
			return time.Duration(number/farBurst)*farBurstEvery + time.Duration(number%farBurst)*8*time.Millisecond
		}},
	}
}

// load starts keys until the faults are over and enough actions are acknowledged, and returns when all have had their commands.
func (cs *clients) load(t *testing.T, seed uint64, actions int, span time.Duration, faultsOver context.Context) []*key {
	var (
		acknowledged                atomic.Int64
		starting, playing, watching sync.WaitGroup
	)
	watches, endWatches := context.WithCancel(t.Context())
	defer watching.Wait()
	defer endWatches()
	loading, endLoad := context.WithCancel(t.Context())
	defer endLoad()

	began, all := time.Now(), allGroups(actions, span)
	keys := make([][]*key, len(all))
	for i, s := range all {
		starting.Go(func() {
			slots := make(chan struct{}, s.inFlight)
			for number := 0; retry.Pause(loading, time.Until(began.Add(s.starts(number)))) == nil && loading.Err() == nil; number++ {
				slots <- struct{}{}
				k := &key{kind: plainKind, name: fmt.Sprint(s.name, "-", number), number: number}
				s.script(rand.New(rand.NewPCG(seed, uint64(number*len(all)+i))), k, time.Now())
				keys[i] = append(keys[i], k)
				playing.Go(func() {
					played := make(chan struct{})
					defer close(played)
					watching.Go(func() { cs.watch(watches, k, played) })
					acknowledged.Add(cs.play(t, k))
					<-slots
				})
				if time.Since(began) > 4*span+5*testkit.Patience {
					t.Errorf("only %d of %d actions were acknowledged in %s", acknowledged.Load(), actions, time.Since(began))
				}
				if t.Failed() || faultsOver.Err() != nil && time.Since(began) >= span && acknowledged.Load() >= int64(actions) {
					endLoad()
				}
			}
		})
	}
	starting.Wait()
	playing.Wait()
	return slices.Concat(keys...)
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
