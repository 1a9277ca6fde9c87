//go:build fault && linux

package fault

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// seriesScript makes a key with an occurrence each second, whose further commands are aimed at
// occurrences. All its declarations have the same times, so that the judge knows them without a calendar.
func seriesScript(r *rand.Rand, k *key, start time.Time) {
	occurrences := 5 + r.IntN(8)
	from := start.Add(time.Second).Truncate(time.Millisecond)
	nth := func(n int) time.Time { return from.Add(time.Duration(n) * time.Second) }
	policy := pick(r, action.CatchUpLatest, action.CatchUpAll)
	k.recurrence = action.Recurrence{Every: time.Second, From: from, Until: nth(occurrences - 1), CatchUp: policy}
	// A slow handler makes occurrences overdue even when there is no fault.
	slow := 2500 * time.Millisecond
	if k.recurrence.CatchUp == action.CatchUpAll {
		slow = 1200 * time.Millisecond
	}
	payload := task{ID: actionID(k.name, 0), Takes: pick(r, 0, 20*time.Millisecond, slow), FailsFirst: r.IntN(10) == 0}
	k.plan(r, command{verb: declare, send: start, task: payload})
	for count := 1 + r.IntN(maxCommands); len(k.commands) < count; {
		place, n := len(k.commands), r.IntN(occurrences)
		c := command{verb: pick(r, declare, declare, declare, skip, skip, skip, cancelKey)}
		c.stamp, c.send = aim(r, nth(n), k.commands[place-1])
		if c.verb == declare && r.IntN(2) == 0 {
			payload.ID = actionID(k.name, place)
		}
		c.task = payload
		if k.plan(r, c); c.verb == skip {
			k.commands[place].due = nth(min(n+pick(r, 0, 0, 3), occurrences-1))
		}
	}
}

func (v *verdict) judgeSeries(k *key) {
	rule, runs := k.recurrence, v.runsOfKey[k.name]
	for i, r := range runs {
		if r.Due.Before(rule.From) || r.Due.After(rule.Until) || r.Due.Sub(rule.From)%rule.Every != 0 {
			v.report(sameAction, k, r.BusinessKey+" is no occurrence of the series")
		}
		if i > 0 && runs[i-1].Due.Equal(r.Due) && runs[i-1].ID != r.ID {
			v.report(occursOnce, k, r.BusinessKey+" ran as two actions")
		}
		if slices.ContainsFunc(k.leftOut, func(e action.Event) bool {
			return e.Reason == "catch_up" && e.SeriesID == r.SeriesID && covers(e, r.Due)
		}) {
			v.report(occursOnce, k, r.BusinessKey+" ran, and is on record as left out")
		}
		if k.wasCalledOff(r.Due) {
			v.report(answerIsFinal, k, r.BusinessKey+" ran after a skip or a cancel")
		}
		if !k.hasLatestDeclaration(r) {
			v.report(latestPayload, k, r.BusinessKey+" ran with the payload "+r.PayloadID)
		}
	}
	for due := rule.From; !due.After(rule.Until); due = due.Add(rule.Every) {
		if fate := k.fateOfOccurrence(due, runs); fate != "" {
			v.counts["occurrences: "+fate]++
		} else {
			v.report(occursOnce, k, "the occurrence at "+clockTime(due)+" did not run, and nothing on record accounts for that")
		}
	}
}

func covers(e action.Event, due time.Time) bool { return !due.Before(e.DueAt) && !due.After(e.Through) }

// wasCalledOff reports whether a client was told that an occurrence will not run. A cancel's answer
// says so only of those that were not yet due, as another may have started before the cancel arrived.
func (k *key) wasCalledOff(due time.Time) bool {
	return k.anyCall(skip, func(c command, try call) bool { return c.due.Equal(due) && try.answered(action.Cancelled) }) ||
		k.anyCall(cancelKey, func(cancel command, try call) bool {
			restarted := !cancel.seal &&
				k.anyCall(declare, func(c command, _ call) bool { return c.stamp.After(cancel.stamp) && !c.stamp.After(due) })
			return try.told.seriesEnded && due.After(try.returned) && due.After(cancel.stamp) && !restarted
		})
}

// hasLatestDeclaration reports whether a run's payload is that of a declaration which no other had replaced by the fire time.
func (k *key) hasLatestDeclaration(r run) bool {
	return k.anyCall(declare, func(own command, _ call) bool {
		return own.task.ID == r.PayloadID && !own.stamp.After(r.Due) && !k.anyCall(declare, func(c command, try call) bool {
			return c.stamp.After(own.stamp) && c.stamp.Before(r.Due) && try.returned.Before(r.Due) && try.answered(action.Scheduled, action.Duplicate)
		})
	})
}

// fateOfOccurrence says why it is right that an occurrence ran or did not, or returns "".
// A record that leaves one out counts only if the commands and the policy allow it.
func (k *key) fateOfOccurrence(due time.Time, runs []run) string {
	next, ran := slices.BinarySearchFunc(runs, due, func(r run, due time.Time) int { return r.Due.Compare(due) })
	if ran {
		return "ran"
	}
	owed := k.anyCall(declare, func(own command, try call) bool {
		// A duplicate keeps the times of the declaration that arrived first, which may have a later stamp.
		overtaken := try.answered(action.Duplicate) && k.anyCall(declare, func(c command, other call) bool {
			return c.task == own.task && c.stamp.After(due) && other.sent.Before(try.returned)
		})
		return try.answered(action.Scheduled, action.Duplicate) && !overtaken && !own.stamp.After(due) &&
			!k.anyCall(cancelKey, func(c command, _ call) bool { return (c.seal || c.stamp.After(own.stamp)) && c.stamp.Before(due) })
	})
	if !owed {
		return "cancelled, or never declared"
	}
	skipped := k.anyCall(skip, func(c command, try call) bool { return c.due.Equal(due) && !try.answered(action.TooLate) })
	// With all, a series that is replaced leaves its overdue occurrences to run. It has too few to reach the limit.
	latest := k.recurrence.CatchUp == action.CatchUpLatest
	replaced := latest && k.anyCall(declare, func(c command, _ call) bool { return c.stamp.After(due) })
	mayLag := latest && due.Before(k.recurrence.Until)
	for _, e := range k.leftOut {
		switch {
		case !covers(e, due):
		case skipped:
			return "on record as skipped"
		case replaced && e.Reason == "replaced":
			return "on record as replaced"
		case mayLag && !e.At.Before(due.Add(k.recurrence.Every)):
			return "on record as left out for a newer one"
		}
	}
	// The record was written between the occurrences that ran before and after this one.
	from, until := int64(0), int64(math.MaxInt64)
	if next > 0 {
		from = runs[next-1].Due.UnixNano()
	}
	if next < len(runs) {
		until = runs[next].Began.UnixNano()
	}
	if (skipped || replaced || mayLag) && slices.ContainsFunc(k.unread, func(w window) bool { return w.earliest <= until && w.latest >= from }) {
		return "not judged, as the record may have expired unread"
	}
	return ""
}
