//go:build fault && linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/unless/unless/action"
)

// sealedScript makes a series that is sealed, and that its program then declares again: within
// the seal's retention, just as that ends, and when the cleaner may have carried the key.
func sealedScript(r *rand.Rand, k *key, start time.Time) {
	const ms = time.Millisecond
	from := start.Add(time.Second).Truncate(ms)
	k.recurrence = action.Recurrence{Every: time.Second, From: from, Until: from.Add(3 * retention), CatchUp: action.CatchUpAll}
	payload := task{ID: actionID(k.name, 0)}
	k.plan(r, command{verb: declare, send: start, task: payload})
	stamp, send := aim(r, from.Add(pick(r, 0, time.Second)), k.commands[0])
	k.plan(r, command{verb: cancelKey, seal: true, stamp: stamp, send: send})
	for _, after := range []time.Duration{
		between(r, 0, retention), retention + between(r, -200*ms, 200*ms), between(r, retention+time.Second, 2*retention),
	} {
		if r.IntN(2) == 0 {
			payload.ID = actionID(k.name, len(k.commands))
		}
		k.plan(r, command{verb: declare, send: send.Add(after), task: payload})
	}
}

// judgeSeal checks the answers to declarations. That no occurrence runs is checked as for any cancel.
func (v *verdict) judgeSeal(k *key) {
	for _, try := range k.calls {
		if k.commands[try.place].verb != declare || try.err != nil {
			continue
		}
		sealedBefore := func(moment time.Time) bool {
			return k.anyCall(cancelKey, func(c command, seal call) bool {
				return c.seal && seal.told.seriesEnded && seal.returned.Before(moment)
			})
		}
		switch {
		case !sealedBefore(try.sent):
		case !try.answered(action.Cancelled, action.Stale):
			v.report(sealHolds, k, fmt.Sprintf("#%d came after the seal, and was answered %s", try.place, try.answer.outcome))
		case sealedBefore(try.sent.Add(-retention)):
			v.counts["declarations of a sealed series: turned away after the retention"]++
		default:
			v.counts["declarations of a sealed series: turned away within the retention"]++
		}
	}
}
