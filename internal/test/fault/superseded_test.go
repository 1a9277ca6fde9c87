//go:build fault && linux

package fault

import (
	"math/rand/v2"
	"time"
)

// supersededScript makes a key whose first action is parked, and is retried when a later one starts.
// Some retries come just as the key forgets that later action, or well after.
func supersededScript(r *rand.Rand, k *key, start time.Time) {
	const ms = time.Millisecond
	k.plan(r, command{verb: replace, send: start, due: start.Add(100 * ms), task: task{GivesUp: true}})
	due := start.Add(2 * time.Second)
	k.plan(r, command{verb: pick(r, replace, replace, replace, add), send: start.Add(time.Second), due: due, task: newTask(r)})
	send := due.Add(pick(r, between(r, -20*ms, 60*ms), time.Second, retention+between(r, -200*ms, 200*ms), 2*retention))
	k.plan(r, command{verb: retryParked, send: send})
	if r.IntN(2) == 0 {
		k.plan(r, command{verb: retryParked, send: send.Add(pick(r, 0, time.Second)), force: true})
	}
}
