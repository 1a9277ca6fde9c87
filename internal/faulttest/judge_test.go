//go:build fault && linux

package faulttest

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
)

var rules = []rule{answerIsFinal, neverEarly, nothingLost, repeatsExplained, sameAction, linearizable, brokerAwaited}

// aftermath is how long a worker may need, once a fault is healed, to reconnect and repeat a request.
const aftermath = 4 * time.Second

type verdict struct {
	runs       map[string][]run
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
	for _, k := range keys {
		for place, c := range k.commands {
			if c.schedules() {
				v.judgeAction(k, place)
				v.judgeRuns(k, c)
			}
		}
		v.judgeCalls(k)
		if !k.final.settled {
			v.report(nothingLost, k, "the key never settled")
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
			v.counts["calls: cancel answered "+c.answer.outcome]++
		}
		if c.err != nil && !errors.Is(c.err, context.DeadlineExceeded) {
			v.report(brokerAwaited, k, c.err.Error())
		}
	}
}

func (v *verdict) judgeAction(k *key, place int) {
	id := k.commands[place].task.ID
	// If the answer that cancelled it was lost, the last reading tells. The model checks that it had a cause.
	toldCancelled := k.final.states[place] == cancelled ||
		slices.ContainsFunc(k.calls, func(c call) bool { return c.err == nil && c.answer.each[place] == cancelled })
	if toldCancelled && len(v.runs[id]) > 0 {
		v.report(answerIsFinal, k, id+" ran, and a client was told that it was cancelled")
	}
	if !slices.ContainsFunc(k.calls, func(c call) bool { return c.place == place && k.acknowledges(c) }) {
		return
	}
	v.counts["actions acknowledged"]++
	switch {
	case toldCancelled:
		v.counts["actions acknowledged: cancelled"]++
	case slices.ContainsFunc(v.runs[id], func(r run) bool { return r.Ending == succeeded }):
		v.counts["actions acknowledged: completed"]++
	default:
		v.report(nothingLost, k, id+" was acknowledged, and no handler finished it")
	}
}

func (v *verdict) judgeRuns(k *key, c command) {
	runs := v.runs[c.task.ID]
	slices.SortFunc(runs, func(a, b run) int { return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), a.Began.Compare(b.Began)) })
	for i, r := range runs {
		if v.counts["runs"]++; i == 0 {
			v.lateness = append(v.lateness, r.Began.Sub(c.due).Round(time.Millisecond))
		}
		if r.Began.Before(c.due) {
			v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, c.due.Sub(r.Began)))
		}
		if r.PayloadID != r.ID || r.BusinessKey != kindName+":"+k.name+":"+c.due.UTC().Format(time.RFC3339Nano) {
			v.report(sameAction, k, fmt.Sprintf("%s ran as %s with the payload of %s", r.ID, r.BusinessKey, r.PayloadID))
		}
		excuse := v.excuse(r)
		if excuse == "" {
			v.counts["runs: clear of every fault"]++
		}
		if i+1 == len(runs) {
			break
		}
		switch next := runs[i+1]; {
		case next.Attempt == r.Attempt:
			v.report(repeatsExplained, k, fmt.Sprintf("%s ran twice as attempt %d", r.ID, r.Attempt))
		case r.Ending == failed:
			v.counts["repeats: after a handler's error"]++
		case next.Began.Before(c.due.Add(lease)):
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
	lines := []string{k.name + ": " + what}
	for place, c := range k.commands {
		line := fmt.Sprintf("  #%d %s, stamped %s", place, c.verb, clockTime(c.stamp))
		if c.schedules() {
			line += fmt.Sprintf(", due %s, last read as %q", clockTime(c.due), k.final.states[place])
		} else if c.verb == cancelOne {
			line += fmt.Sprintf(", of #%d", c.target)
		}
		lines = append(lines, line)
		for _, try := range k.calls {
			if try.place == place {
				lines = append(lines, fmt.Sprintf("    client-%d %s", c.client, try))
			}
		}
		for _, r := range v.runs[c.task.ID] {
			lines = append(lines, "    "+r.String())
		}
	}
	v.violations[broken] = append(v.violations[broken], strings.Join(lines, "\n"))
}

func (c call) String() string {
	text := fmt.Sprintf("from %s to %s: ", clockTime(c.sent), clockTime(c.returned))
	if c.err != nil {
		return text + c.err.Error()
	}
	text += c.answer.outcome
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
