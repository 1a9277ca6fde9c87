//go:build fault && linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type rule string

const (
	answerIsFinal    rule = "no run after cancelled"
	neverEarly       rule = "no run before its fire time"
	nothingLost      rule = "every other acknowledged action completes"
	repeatsExplained rule = "every repeat is explained"
	sameAction       rule = "a run has its action's payload and business key"
	linearizable     rule = "each key's answers are linearizable"
	brokerAwaited    rule = "a call fails only at its deadline"
	stopIsFinal      rule = "no attempt after stopping"
	nothingReturns   rule = "nothing cancelled or forgotten comes back"
	farActionsStay   rule = "a far or parked action stays as it was"
	historyEnds      rule = "nothing is shown after its retention"
	erasedIsGone     rule = "nothing erased can be read"
	occursOnce       rule = "each occurrence runs once or is on record as left out"
	latestPayload    rule = "a series or a debounce runs with its latest payload"
	doneIsFinal      rule = "no nullified action starts once a cancel-all or an erase-all is done"
	operationsFinish rule = "a cancel-all or an erase-all finishes, with counts that fit"
	erasedLeavesLog  rule = "an erased payload leaves the log"
	tenantsApart     rule = "no answer shows another tenant"
	sealHolds        rule = "a sealed series stays ended"
	itemsOnce        rule = "each item is delivered or answered cancelled, and never both"
	timeLeftStays    rule = "a countdown goes on with the time that was left"
)

var rules = []rule{
	answerIsFinal, neverEarly, nothingLost, repeatsExplained, sameAction, linearizable, brokerAwaited,
	stopIsFinal, nothingReturns, farActionsStay, historyEnds, erasedIsGone, occursOnce, latestPayload, doneIsFinal, operationsFinish,
	erasedLeavesLog, tenantsApart, sealHolds, itemsOnce, timeLeftStays,
}

// aftermath is how long a worker may need, once a fault is healed, to reconnect and repeat a request.
const aftermath = 4 * time.Second

type verdict struct {
	runs       map[string][]run
	runsOfKey  map[string][]run
	faults     []fault
	violations map[rule][]string
	counts     map[string]int
	// lateness is from each fire time to the first run. It is reported, not judged.
	lateness []time.Duration
}

func judge(keys []*key, runs map[string][]run, faults []fault) *verdict {
	v := &verdict{runs: runs, faults: faults, violations: map[rule][]string{}, counts: map[string]int{}}
	v.counts["keys"], v.counts["faults"] = len(keys), len(faults)
	for _, f := range faults {
		v.counts["faults: "+f.kind]++
	}
	v.runsOfKey = groupByKey(runs)
	for _, ofAction := range runs {
		for _, r := range ofAction {
			v.counts["runs: on "+r.Worker]++
		}
	}
	for _, k := range keys {
		if !k.isModelled() {
			v.judgeUnmodelled(k)
			continue
		}
		for place, c := range k.commands {
			if c.schedules() {
				v.judgeAction(k, place)
				v.judgeRuns(k, place)
				v.judgeAfterKill(k, place)
			}
		}
		v.judgeCalls(k)
		v.judgeTenants(k)
		v.judgeReadings(k)
		if !k.final.atRest {
			v.report(nothingLost, k, "the key never came to rest")
		}
		if !k.isLinearizable(runs) {
			v.report(linearizable, k, "no order of these fits the rules")
		}
	}
	return v
}

func (v *verdict) judgeCalls(k *key) {
	for _, c := range k.calls {
		v.counts["calls"]++
		switch {
		case c.inDoubt:
			v.counts["calls: outcome unknown"]++
		case c.err != nil:
			v.counts["calls: failed, with nothing recorded"]++
		case k.commands[c.place].schedules():
			v.counts["calls: schedule answered "+c.answer.outcome]++
		default:
			v.counts[fmt.Sprintf("calls: %s answered %s", strings.TrimSuffix(string(k.commands[c.place].verb), " by id"), c.answer.outcome)]++
		}
		switch {
		case c.err == nil || errors.Is(c.err, context.DeadlineExceeded):
		case k.cannotLearnOutcome(c):
			v.counts["calls: outcome unknown, as the records that would tell may be gone"]++
		default:
			v.report(brokerAwaited, k, c.err.Error())
		}
	}
}

// cannotLearnOutcome reports whether a call was right to give up early, as its record may have been removed.
func (k *key) cannotLearnOutcome(c call) bool {
	if !c.inDoubt {
		return false
	}
	removable := c.returned.Sub(k.commands[0].stamp) > retention || k.mayHave(erase, erased) || k.mayHave(erase, notFound) ||
		k.anyCall(eraseAll, func(_ command, try call) bool { return try.sent.Before(c.returned) })
	return c.returned.Sub(c.sent) > retention || removable && strings.Contains(c.err.Error(), "removed meanwhile")
}

// wasCancelled reports whether anyone was told so. If the answer that cancelled
// an action was lost, a reading tells. The model checks that it had a cause.
func (k *key) wasCancelled(place int) bool {
	return k.wasTold(place, cancelled) || k.wasSeen(place, cancelled) || k.final.states[place] == cancelled
}

func (v *verdict) judgeAction(k *key, place int) {
	id := k.commands[place].task.ID
	if k.wasCancelled(place) && len(v.runs[id]) > 0 {
		v.report(answerIsFinal, k, id+" ran, and a client was told that it was cancelled")
	}
	for _, c := range k.calls {
		// A retry counts the attempts afresh.
		if c.err == nil && c.answer.each[place] == stopping && !k.mayHave(retryParked, retried) &&
			slices.ContainsFunc(v.runs[id], func(r run) bool { return !r.Undo && r.Attempt > c.attempts[place] }) {
			v.report(stopIsFinal, k, fmt.Sprintf("%s was stopped in attempt %d, and ran again", id, c.attempts[place]))
		}
	}
	if !k.isAcknowledged(place) {
		return
	}
	v.counts["actions acknowledged"]++
	if fate := v.fate(k, place); fate != "" {
		v.counts["actions acknowledged: "+fate]++
	} else {
		v.report(nothingLost, k, id+" was acknowledged, and no handler finished it")
	}
}

// fate says what became of an action, or returns "". Where that names a cause, the model checks that the cause fits.
func (v *verdict) fate(k *key, place int) string {
	finished := func(undo bool) bool {
		return slices.ContainsFunc(v.runs[k.commands[place].task.ID], func(r run) bool { return r.Undo == undo && r.Ending == succeeded })
	}
	switch {
	case k.wasCancelled(place):
		return "cancelled"
	case finished(true):
		return "undone"
	case finished(false):
		return "completed"
	case k.wasTold(place, stopping) || k.wasSeen(place, aborted):
		return "stopped"
	case k.final.atRest && k.final.states[place] == waiting:
		return "waiting for years"
	case k.final.states[place] == parked:
		return "parked"
	case k.final.states[place] != absent || !k.final.atRest:
		return ""
	case k.mayHave(erase, erased):
		return "erased"
	case slices.ContainsFunc(k.calls, func(c call) bool { return c.inDoubt && c.place != place }):
		return "ended by a call whose answer was lost, and forgotten unread"
	default:
		return ""
	}
}

// dueOf returns the place of the command that asked for the fire time in a run's business key.
func (k *key) dueOf(place int, r run) (from int, found bool) {
	suffix := ""
	if r.Undo {
		suffix = ":undo"
	}
	for i, c := range k.commands {
		if (i == place || c.verb == reschedule && c.target == place) &&
			r.BusinessKey == k.kind+":"+k.name+":"+c.due.UTC().Format(time.RFC3339Nano)+suffix {
			return i, true
		}
	}
	return place, false
}

// stage orders an action's runs, as a retry and an undo each count their attempts afresh.
func (r run) stage() int {
	switch {
	case r.Undo:
		return 2
	case r.Resumed:
		return 1
	default:
		return 0
	}
}

func (v *verdict) judgeRuns(k *key, place int) {
	runs := v.runs[k.commands[place].task.ID]
	slices.SortFunc(runs, func(a, b run) int {
		return cmp.Or(cmp.Compare(a.stage(), b.stage()), cmp.Compare(a.Attempt, b.Attempt), a.Began.Compare(b.Began))
	})
	for i, r := range runs {
		dueFrom, asked := k.dueOf(place, r)
		due := k.commands[dueFrom].due
		if v.counts["runs"]++; i == 0 {
			v.lateness = append(v.lateness, r.Began.Sub(due).Round(time.Millisecond))
		}
		if r.Began.Before(due) {
			v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, due.Sub(r.Began)))
		}
		if r.PayloadID != r.ID || !asked {
			v.report(sameAction, k, fmt.Sprintf("%s ran as %s with the payload of %s", r.ID, r.BusinessKey, r.PayloadID))
		}
	}
	v.judgeRepeats(k, runs)
}

// judgeRepeats takes the runs of one action, in the order of their attempts.
func (v *verdict) judgeRepeats(k *key, runs []run) {
	for i, r := range runs {
		excuse := v.excuse(r)
		if excuse == "" {
			v.counts["runs: clear of every fault"]++
		}
		if i+1 == len(runs) {
			break
		}
		switch next := runs[i+1]; {
		case next.Undo != r.Undo:
		case r.Ending == gaveUp && next.Resumed && k.mayHave(retryParked, retried):
			v.counts["repeats: after a retry"]++
		case next.Attempt <= r.Attempt:
			v.report(repeatsExplained, k, fmt.Sprintf("%s ran twice as attempt %d", r.ID, next.Attempt))
		case r.Ending == failed:
			v.counts["repeats: after a handler's error"]++
		case next.Began.Before(r.Due.Add(lease)):
			v.report(repeatsExplained, k, r.ID+" ran again before a lease could have lapsed")
		case excuse == "":
			v.report(repeatsExplained, k, fmt.Sprintf("%s ran again, and no fault touched attempt %d", r.ID, r.Attempt))
		default:
			v.counts["repeats: after "+excuse]++
		}
	}
}

// excuse says what could have cost a run its lease, or returns "". A fault must
// have hit the run's worker or the cluster between the claim and the lease's end.
func (v *verdict) excuse(r run) (excuse string) {
	if r.Ending == "" {
		return "a fault of the worker" // Workers end only when they are killed, or the test fails.
	}
	for _, f := range v.faults {
		if f.from.After(r.Ended.Add(lease)) || f.until.Add(aftermath).Before(r.Began) {
			continue
		}
		if f.victim == r.Worker {
			return "a fault of the worker"
		}
		if f.victim == everyone {
			excuse = "a fault of the cluster"
		}
	}
	return excuse
}

// report records a violation with all the evidence on its key.
func (v *verdict) report(broken rule, k *key, what string) {
	lines := []string{k.kind + " " + k.name + ": " + what}
	for place, c := range k.commands {
		line := fmt.Sprintf("  #%d %s, stamped %s", place, c.verb, clockTime(c.stamp))
		if c.force {
			line += ", forced"
		}
		if c.seal {
			line += ", sealing"
		}
		if c.verb == erase && !c.stamped {
			line += " but sent with no stamp"
		}
		if c.tenant != "" {
			line += ", for " + c.tenant
		}
		if c.verb == declare {
			line += ", with the payload " + c.task.ID
		}
		if c.length != 0 {
			line += fmt.Sprint(", with the length ", c.length)
		}
		if c.schedules() || slices.Contains([]verb{reschedule, skip, trigger, label, addItem, sequence, countdown}, c.verb) {
			line += fmt.Sprintf(", due %s %s", c.due.Format(time.DateOnly), clockTime(c.due))
		}
		if c.schedules() {
			line += fmt.Sprintf(", read as %q at the end and %q after the last kill", k.final.states[place], k.afterKill.states[place])
		} else if c.verb == withdraw || k.isModelled() && c.verb != cancelKey && c.verb != erase {
			line += fmt.Sprintf(", of #%d", c.target)
		}
		lines = append(lines, line)
		for _, try := range k.calls {
			if try.place == place {
				lines = append(lines, fmt.Sprintf("    client-%d %s", c.client, try))
			}
		}
		if !k.isModelled() {
			continue
		}
		for _, r := range v.runs[c.task.ID] {
			lines = append(lines, "    "+r.String())
		}
		for _, seen := range k.sightings {
			if seen.place == place {
				lines = append(lines, fmt.Sprintf("    read as %s by %s", seen.state, clockTime(seen.at)))
			}
		}
	}
	if !k.isModelled() {
		lines = append(lines, v.evidence(k)...)
	}
	v.violations[broken] = append(v.violations[broken], strings.Join(lines, "\n"))
}

func (c call) String() string {
	text := fmt.Sprintf("from %s to %s: ", clockTime(c.sent), clockTime(c.returned))
	if c.err != nil {
		return text + c.err.Error()
	}
	text += c.answer.outcome
	if c.told.actionID != "" || c.told.cancelled != nil || c.told.seriesEnded {
		text += fmt.Sprintf(" %+v", c.told)
	}
	for place, outcome := range c.answer.each {
		if outcome != "" {
			text += fmt.Sprintf(", #%d %s", place, outcome)
		}
	}
	return text
}

func (v *verdict) summary() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v.counts)) {
		fmt.Fprintf(&text, "%8d %s\n", v.counts[name], name)
	}
	for _, r := range rules {
		fmt.Fprintf(&text, "%8d violations: %s\n", len(v.violations[r]), r)
	}
	if slices.Sort(v.lateness); len(v.lateness) > 0 {
		percentile := func(p int) time.Duration { return v.lateness[(len(v.lateness)-1)*p/100] }
		fmt.Fprintf(&text, "lateness: median %s, 99th percentile %s, worst %s\n", percentile(50), percentile(99), percentile(100))
	}
	return text.String()
}
