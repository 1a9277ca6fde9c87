//go:build fault && linux

package fault

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/unless/unless/action"
)

// rivals are the tenants that contend for a key.
var rivals = []string{"acme", "bolt"}

// sharedScript makes a key that two tenants use. Their commands race each other, or the end of an
// action, at which the key becomes free. One cancel in five names no tenant, as an operator's would.
func sharedScript(r *rand.Rand, k *key, start time.Time) {
	verbs := []verb{replace, replace, replace, add, add, keep, cancelKey, cancelKey, cancelOne, reschedule, compensate}
	if r.IntN(4) == 0 {
		verbs = append(verbs, erase)
	}
	k.kind = pick(r, plainKind, undoKind)
	var schedules []int
	for count := 3 + r.IntN(maxCommands-2); len(k.commands) < count; {
		place := len(k.commands)
		c := command{verb: replace, send: start, tenant: pick(r, rivals...)}
		if place > 0 {
			c.verb, c.target = pick(r, verbs...), pick(r, schedules...)
			c.stamp, c.send = aim(r, k.commands[c.target].due.Add(pick(r, 0, 0, time.Second)), k.commands[place-1])
		}
		c.due = c.send.Add(between(r, 50*time.Millisecond, 2*time.Second))
		switch c.verb {
		case replace, add, keep:
			c.task = newTask(r)
			schedules = append(schedules, place)
		case cancelKey, cancelOne:
			c.force = r.IntN(3) == 0
			if r.IntN(5) == 0 {
				c.tenant = ""
			}
		case erase:
			c.stamped = r.IntN(2) == 0
		}
		k.plan(r, c)
	}
}

func (try *call) noteShown(actions ...action.Action) {
	for _, a := range actions {
		try.tenantsShown = append(try.tenantsShown, a.Tenant)
	}
}

// noteRefusal turns the refusal of a command's tenant into an answer, for the model to judge. It returns any other error.
func (try *call) noteRefusal(c command, err error) error {
	refusal, ok := errors.AsType[*action.InputError](err)
	if !ok || refusal.Field != "tenant" || c.tenant == "" {
		return err
	}
	try.answer.outcome = refused
	for _, tenant := range rivals {
		if strings.Contains(err.Error(), tenant) {
			try.tenantsShown = append(try.tenantsShown, tenant)
		}
	}
	return nil
}

// judgeTenants comes before the model, which checks that each refusal had its cause and changed nothing.
func (v *verdict) judgeTenants(k *key) {
	for i := range k.calls {
		try := &k.calls[i]
		for _, shown := range try.tenantsShown {
			if own := k.commands[try.place].tenant; otherTenants(own, shown) {
				v.report(tenantsApart, k, fmt.Sprintf("the answer to #%d told %s of %s", try.place, own, shown))
			}
		}
		// A refusal writes nothing, so nothing proves that it was decided on the current state.
		try.mayBeStale = try.answer.outcome == refused && v.mayBeStale(try.sent, try.returned)
		if try.mayBeStale {
			v.counts["refusals: cause not judged, as a deposed leader may have answered"]++
		}
	}
}
