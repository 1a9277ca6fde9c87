//go:build fault && linux

package fault

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// judgeAfterKill compares the last two readings of an action. Between them lie a
// whole retention and a kill of every broker, so only a far or parked action may be left.
func (v *verdict) judgeAfterKill(k *key, place int) {
	id, before, after := k.commands[place].task.ID, k.final.states[place], k.afterKill.states[place]
	unsettled := func(state string) bool { return state != absent && !slices.Contains(settledStates, state) }
	switch {
	case k.wasCancelled(place) && (unsettled(before) || unsettled(after)):
		v.report(nothingReturns, k, id+" was cancelled, and is live again")
	case !k.final.atRest:
	case unsettled(before) && after != before:
		v.report(farActionsStay, k, fmt.Sprintf("%s was %s, and then %q", id, before, after))
	case !unsettled(before) && after != absent:
		v.report(nothingReturns, k, fmt.Sprintf("%s should be forgotten, and is %s", id, after))
	}
	if seqs := k.scheduledSeqs[place]; len(seqs) > 1 || slices.Contains(seqs, 0) {
		v.report(farActionsStay, k, fmt.Sprintf("the ScheduledSeq of %s was read as %v", id, seqs))
	}
}

func (v *verdict) judgeReadings(k *key) {
	if k.afterKill.returned.IsZero() {
		v.report(nothingLost, k, "the key could not be read after the last kill")
	}
	for _, wrong := range k.afterKill.wrongPayloads {
		v.report(farActionsStay, k, wrong)
	}
	if len(k.expired) > 0 {
		v.report(historyEnds, k, k.expired[0]+" was read after its retention")
	}
	for _, e := range k.erasures {
		if v.mayBeStale(e.sent, e.returned) {
			v.counts["searches after an erase: not judged, as a deposed leader may have answered"]++
			continue
		}
		if v.counts["searches after an erase: judged"]++; len(e.found) > 0 {
			v.report(erasedIsGone, k, "after the erase, a read gave "+strings.Join(e.found, " and "))
		}
	}
	v.judgeLogSearches(k)
}

// mayBeStale reports whether a deposed leader may have answered a read.
func (v *verdict) mayBeStale(sent, returned time.Time) bool {
	return slices.ContainsFunc(v.faults, func(f fault) bool {
		return f.staleReads && f.from.Before(returned) && f.until.Add(aftermath).After(sent)
	})
}
