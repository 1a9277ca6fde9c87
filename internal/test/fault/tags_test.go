//go:build fault && linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// taggedKeys is how many real keys a tag's actions share, so that some lie beside one that does not match.
const taggedKeys = 3

// operation is what became of a cancel-all or an erase-all that was acknowledged.
type operation struct {
	// done is when it was first read as done, and outcomes is what that reading said.
	done     time.Time
	outcomes map[action.Outcome]int
	// forgotten is when it was read as unknown, if it was.
	forgotten time.Time
}

// tagScript makes a cancel-all whose tag or tenant is the name of k, and five schedules that race it.
func tagScript(r *rand.Rand, k *key, start time.Time) {
	const ms = time.Millisecond
	k.byTenant = r.IntN(4) == 0
	stamp := start.Add(time.Second)
	send := stamp.Add(pick(r, 0, 0, 100*ms))
	k.plan(r, command{verb: cancelAll, stamp: stamp, send: send})
	for place := 1; place < maxCommands; place++ {
		c := command{verb: label, task: task{ID: actionID(k.name, place), Takes: between(r, 0, 20*ms), FailsFirst: r.IntN(50) == 0}}
		c.unmatched = r.IntN(6) == 0
		switch r.IntN(5) {
		case 0: // It is issued on either side of the cancel.
			c.stamp, c.send = stamp.Add(between(r, -ms, ms)), send
		case 1: // It is issued before the cancel, and arrives while that is at work.
			c.stamp, c.send = start, send.Add(between(r, -5*ms, 30*ms))
		case 2: // It arrives when the cancel is done, as from an outbox.
			c.stamp, c.send = start, send.Add(between(r, 200*ms, 3*time.Second))
		default:
			c.send = start
		}
		// Most race the cancel to start. Some fall due only when the cancel's retention is over.
		c.due = pick(r, send.Add(between(r, -20*ms, 60*ms)), send.Add(between(r, 0, 500*ms)), c.send.Add(2*time.Second), send.Add(retention+2*time.Second))
		k.plan(r, c)
	}
}

func (c command) isOperation() bool { return c.verb == cancelAll || c.verb == eraseAll }

func (k *key) isTag() bool { return k.commands[0].isOperation() }

func (k *key) taggedKey(place int) string { return fmt.Sprint(k.name, ".", place%taggedKeys) }

// tenant gives half of the keys one of seven tenants, so that each kind has actions with a tenant and without.
func (k *key) tenant() string {
	if k.number%2 == 0 {
		return ""
	}
	return fmt.Sprint("tenant-", k.number%7)
}

// labels gives an action that does not match the name of k as its other sort of label.
// It never gives two tenants to the actions of one key, as the second would be refused.
func (k *key) labels(c command) []scheduler.ScheduleOption {
	switch {
	case k.byTenant && c.unmatched:
		return []scheduler.ScheduleOption{scheduler.Tags("reminder", k.name)}
	case k.byTenant:
		return []scheduler.ScheduleOption{scheduler.Tenant(k.name), scheduler.Tags("reminder")}
	case c.unmatched:
		return []scheduler.ScheduleOption{scheduler.Tenant(cmp.Or(k.tenant(), k.name)), scheduler.Tags("reminder")}
	default:
		return []scheduler.ScheduleOption{scheduler.Tenant(k.tenant()), scheduler.Tags("reminder", k.name)}
	}
}

func (cs *clients) beginOperation(ctx context.Context, k *key) (scheduler.Operation, error) {
	c, selector := k.commands[0], scheduler.Selector{Tag: k.name}
	if k.byTenant {
		selector = scheduler.Selector{Tenant: k.name}
	}
	if c.verb == eraseAll {
		return cs.schedulers[c.client].EraseAll(ctx, selector, scheduler.IssuedAt(c.stamp))
	}
	return cs.schedulers[c.client].CancelAll(ctx, selector, scheduler.IssuedAt(c.stamp))
}

func (cs *clients) sendTagged(ctx context.Context, k *key, try *call) error {
	c := k.commands[try.place]
	if c.isOperation() {
		started, err := cs.beginOperation(ctx, k)
		try.answer.outcome, try.told.operationID = "with an operation", started.ID
		return err
	}
	result, err := cs.kinds[c.client][k.kind].Schedule(ctx, k.taggedKey(try.place), c.task.padded(), scheduler.At(c.due),
		append(k.labels(c), scheduler.ID(c.task.ID), scheduler.IssuedAt(c.stamp), scheduler.Mode(action.ModeAdd))...)
	try.answer.outcome = string(result.Outcome)
	return err
}

// followOperation asks until the operation is done. Half of the callers help with the work, and the others leave it to the workers.
func (cs *clients) followOperation(ctx context.Context, k *key, id string) {
	s := cs.schedulers[k.commands[0].client]
	ask := s.Operation
	if k.number%2 == 0 {
		ask = s.AwaitOperation
	}
	ctx, cancel := context.WithTimeout(ctx, 2*testkit.Patience)
	defer cancel()
	for pause := 10 * time.Millisecond; retry.Pause(ctx, pause) == nil; pause = min(2*pause, time.Second) {
		brief, cancel := context.WithTimeout(ctx, watchEvery)
		got, err := ask(brief, id)
		cancel()
		switch {
		case err == nil && got.Done:
			k.operation = operation{done: time.Now(), outcomes: got.Outcomes}
			return
		case errors.Is(err, scheduler.ErrNotFound) && time.Since(k.commands[0].stamp) > retention:
			// Sooner than that, only a stale reading may say so, and a later one must find it.
			k.operation.forgotten = time.Now()
			return
		}
	}
}

func (cs *clients) readTagged(ctx context.Context, k *key) (reading, error) {
	r := reading{sent: time.Now(), atRest: true}
	for i := range taggedKeys {
		record, err := cs.store.Last(ctx, k.kind, k.taggedKey(i))
		if err != nil {
			return reading{}, err
		}
		r.atRest = r.atRest && !slices.ContainsFunc(record.Actions, func(a action.Action) bool { return !a.State.Settled() })
	}
	r.returned = time.Now()
	return r, nil
}

// nullifies reports whether the operation, if it took effect, nullifies an action. An erase-all also takes what has fired.
func (k *key) nullifies(c command) bool {
	op := k.commands[0]
	return !c.unmatched && !c.stamp.After(op.stamp) && (op.verb == eraseAll || op.stamp.Before(c.due))
}

// tries returns when a command was first sent, and when it was answered, if it was.
func (k *key) tries(place int) (sent, answered time.Time) {
	for _, try := range k.calls {
		if try.place == place && sent.IsZero() {
			sent = try.sent
		}
		if try.place == place && try.err == nil {
			answered = try.returned
		}
	}
	return sent, answered
}

// judgeTagged has only counts to go by, as a cancel-all does not say which action got which answer.
func (v *verdict) judgeTagged(k *key) {
	cancelSent, cancelAnswered := k.tries(0)
	op, forgets := k.operation, k.commands[0].stamp.Add(retention)
	mayHaveCancelled := k.anyCall(cancelAll, func(command, call) bool { return true })
	// Of the nullified actions, these count all, those that never ran, those that were surely found, and those that ran after done.
	var nullified, neverRan, found, ranAfter int
	for place := 1; place < len(k.commands); place++ {
		c, runs := k.commands[place], v.runs[k.commands[place].task.ID]
		sent, answered := k.tries(place)
		v.judgeTaggedRuns(k, place)
		if !mayHaveCancelled || !k.nullifies(c) {
			// A schedule whose stamp is older than the retention is refused, and so was never acknowledged.
			refused := k.anyCall(label, func(_ command, try call) bool {
				return try.place == place && try.answered(action.Stale) && try.returned.Sub(c.stamp) > retention
			})
			if !answered.IsZero() && !refused && len(runs) == 0 {
				v.report(nothingLost, k, c.task.ID+" is nullified by no cancel, and never ran")
			}
			v.counts["tagged actions: not nullified"]++
			continue
		}
		if nullified++; len(runs) == 0 {
			neverRan++
		}
		if op.done.IsZero() || answered.IsZero() || answered.After(forgets) {
			v.counts["tagged actions: not judged, as the cancel was not seen done or they may have come after its retention"]++
			continue
		}
		if answered.Before(cancelSent) && op.done.Before(sent.Add(retention)) {
			found++
		}
		switch {
		case sent.After(op.done) && len(runs) > 0:
			v.report(doneIsFinal, k, c.task.ID+" arrived when the cancel was done, and ran")
		case sent.After(op.done):
			v.counts["tagged actions: arrived when the cancel was done, and never ran"]++
		case len(runs) == 0:
			v.counts["tagged actions: nullified, and never ran"]++
		case slices.ContainsFunc(runs, func(r run) bool { return r.Began.Before(op.done) }):
			v.counts["tagged actions: nullified, but began before the cancel was done"]++
		default:
			ranAfter++
		}
	}

	total := 0
	for _, count := range op.outcomes {
		total += count
	}
	switch saidCancelled := op.outcomes[action.Cancelled]; {
	case cancelAnswered.IsZero():
	case !op.forgotten.IsZero():
		v.counts["cancel-alls: forgotten before they were seen done"]++
	case op.done.IsZero():
		v.report(operationsFinish, k, "the cancel was acknowledged, and is not done")
	case ranAfter > total-saidCancelled:
		v.report(doneIsFinal, k, fmt.Sprintf("%d nullified actions began when the cancel was done, and only %d were answered otherwise", ranAfter, total-saidCancelled))
	case saidCancelled > neverRan:
		v.report(operationsFinish, k, fmt.Sprintf("%d were answered cancelled, and only %d of %d nullified actions never ran", saidCancelled, neverRan, nullified))
	case total < found:
		v.report(operationsFinish, k, fmt.Sprintf("%d were answered, and %d were there to be found", total, found))
	default:
		v.counts["cancel-alls: done"]++
	}
}

func (v *verdict) judgeTaggedRuns(k *key, place int) {
	c, runs := k.commands[place], v.runs[k.commands[place].task.ID]
	if len(runs) == 0 {
		return
	}
	slices.SortFunc(runs, func(a, b run) int { return a.Attempt - b.Attempt })
	v.judgeRepeats(k, runs)
	for _, r := range runs {
		if v.counts["runs"]++; r.Began.Before(c.due) {
			v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, c.due.Sub(r.Began)))
		}
		if r.PayloadID != r.ID {
			v.report(sameAction, k, fmt.Sprintf("%s ran with the payload of %s", r.ID, r.PayloadID))
		}
	}
	if !k.mayBeErased(c) && !slices.ContainsFunc(runs, func(r run) bool { return r.Ending == succeeded }) {
		v.report(nothingLost, k, c.task.ID+" began, and no handler finished it")
	}
	if k.anyCall(label, func(_ command, try call) bool { return try.place == place && try.answered(action.Cancelled) }) {
		v.report(answerIsFinal, k, c.task.ID+" ran, and its schedule was answered cancelled")
	}
}

func (v *verdict) taggedEvidence(k *key) []string {
	op := k.operation
	lines := []string{fmt.Sprintf("  by tenant: %t; seen done at %s with %v", k.byTenant, clockTime(op.done), op.outcomes)}
	for place, c := range k.commands[1:] {
		lines = append(lines, fmt.Sprintf("  #%d is on %s; it matches: %t; nullified: %t", place+1, k.taggedKey(place+1), !c.unmatched, k.nullifies(c)))
		for _, r := range v.runs[c.task.ID] {
			lines = append(lines, "    "+r.String())
		}
	}
	return lines
}
