//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

// digestScript makes a key whose items and withdrawals come within the quiet time, race its end, or race each other.
func digestScript(r *rand.Rand, k *key, start time.Time) {
	quiet := between(r, 200*time.Millisecond, 1500*time.Millisecond)
	k.kind, k.maxWait, k.maxItems = digestKind, pick(r, 0, 0, 3*quiet/2), pick(r, 0, 0, 2)
	due := start
	var items []int
	for count := 3 + r.IntN(maxCommands-2); len(k.commands) < count; {
		place := len(k.commands)
		c := command{verb: addItem, send: start}
		if place > 0 {
			c.verb, c.target = pick(r, addItem, addItem, withdraw), pick(r, items...)
			c.stamp, c.send = aim(r, due.Add(-pick(r, 0, quiet/2)), k.commands[place-1])
		}
		if c.verb == addItem {
			due = c.send.Add(quiet)
			c.due, c.task = due, newTask(r)
			c.task.ID = actionID(k.name, place)
			items = append(items, place)
		}
		k.plan(r, c)
	}
}

// sendToDigest notes no action as cancelled, since a digest goes on without an item that is withdrawn.
func (cs *clients) sendToDigest(ctx context.Context, k *key, try *call) error {
	c := k.commands[try.place]
	kind, stamp := cs.kinds[c.client][k.kind], scheduler.IssuedAt(c.stamp)
	if c.verb == withdraw {
		result, err := kind.Cancel(ctx, k.name, stamp, scheduler.ItemID(actionID(k.name, c.target)))
		try.answer.outcome = string(result.Outcome)
		return err
	}
	result, err := kind.Schedule(ctx, k.name, c.task.padded(), scheduler.At(c.due),
		stamp, scheduler.Tenant(k.tenant()), scheduler.Mode(action.ModeDigest), scheduler.ItemID(c.task.ID),
		scheduler.MaxWait(k.maxWait), scheduler.MaxItems(k.maxItems))
	try.answer.outcome, try.told.actionID = string(result.Outcome), result.Action.ID
	return err
}

func (j *journal) handleDigest(ctx context.Context, job *scheduler.Job[[]task]) error {
	r := run{ID: job.ID, BusinessKey: job.BusinessKey(), Key: job.Key, Due: job.DueAt, Attempt: job.Attempt}
	return j.record(ctx, r, taskOfItems(job.Payload), job.SaveProgress)
}

// taskOfItems does what the last item asks. Its ID has those of all the items, parted by spaces.
func taskOfItems(items []task) (all task) {
	var ids []string
	for _, item := range items {
		if item != item.padded() {
			item.ID += "-damaged"
		}
		ids = append(ids, item.ID)
		all.Takes, all.FailsFirst = item.Takes, item.FailsFirst
	}
	all.ID = strings.Join(ids, " ")
	return all
}

func (v *verdict) judgeDigests(k *key) {
	// deliveredIn has the digest that brought each item, and holders the one that had each business key.
	deliveredIn, holders := map[int]string{}, map[string]string{}
	for _, r := range v.runsOfKey[k.name] {
		if other, taken := holders[r.BusinessKey]; taken && other != r.ID {
			v.report(sameAction, k, "two digests ran as "+r.BusinessKey)
		}
		holders[r.BusinessKey] = r.ID
		for _, place := range v.judgeDigest(k, r) {
			if other, delivered := deliveredIn[place]; delivered && other != r.ID {
				v.report(itemsOnce, k, fmt.Sprintf("#%d was delivered in two digests", place))
			}
			deliveredIn[place] = r.ID
		}
	}
	for place, c := range k.commands {
		if c.verb == addItem {
			v.judgeItem(k, place, deliveredIn[place] != "")
		}
	}
}

// judgeDigest checks one run, and returns the places of its items.
func (v *verdict) judgeDigest(k *key, r run) (places []int) {
	for id := range strings.SplitSeq(r.PayloadID, " ") {
		place := k.place(id)
		if id == "" || place < 0 || slices.Contains(places, place) {
			v.report(sameAction, k, fmt.Sprintf("%s ran with the items %q", r.ID, r.PayloadID))
			return nil
		}
		places = append(places, place)
	}
	byStamp := func(a, b int) int { return k.commands[a].stamp.Compare(k.commands[b].stamp) }
	if !slices.IsSortedFunc(places, byStamp) || k.maxItems > 0 && len(places) > k.maxItems {
		v.report(sameAction, k, r.ID+" had too many items, or had them out of order: "+r.PayloadID)
	}
	due := k.commands[slices.MaxFunc(places, byStamp)].due
	for _, c := range k.commands {
		if capped := c.stamp.Add(k.maxWait); k.maxWait > 0 && c.verb == addItem && capped.Before(due) {
			due = capped
		}
	}
	// A digest that has been full is due at once, even if it has lost an item since.
	if k.maxItems == 0 && r.Began.Before(due) {
		v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, due.Sub(r.Began)))
	}
	return places
}

func (v *verdict) judgeItem(k *key, place int, delivered bool) {
	wasAnswered := func(outcomes ...action.Outcome) bool {
		return k.anyCall(addItem, func(_ command, try call) bool { return try.place == place && try.answered(outcomes...) })
	}
	isCancelled := wasAnswered(action.Cancelled) ||
		k.anyCall(withdraw, func(c command, try call) bool { return c.target == place && try.answered(action.Cancelled) })
	switch {
	case delivered && isCancelled:
		v.report(itemsOnce, k, fmt.Sprintf("#%d was delivered, and was answered cancelled", place))
	case delivered:
		v.counts["items: delivered"]++
	case isCancelled:
		v.counts["items: answered cancelled"]++
	case !wasAnswered(action.Scheduled, action.Duplicate):
	case k.anyCall(withdraw, func(c command, try call) bool { return c.target == place && try.inDoubt }):
		v.counts["items: withdrawn by a call whose answer was lost"]++
	default:
		v.report(itemsOnce, k, fmt.Sprintf("#%d was acknowledged, and was neither delivered nor answered cancelled", place))
	}
}
