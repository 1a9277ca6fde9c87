//go:build fault && linux

package fault

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

// isModelled reports whether each of the key's actions comes from one command, as the model assumes.
// A series or a sequence makes many actions from one command, and a debounce or a digest one from many.
// A cancel-all reaches many keys, and a pause moves a fire time. So they have checks of their own.
func (k *key) isModelled() bool {
	return !slices.Contains([]verb{declare, trigger, addItem, sequence, countdown}, k.commands[0].verb) && !k.isTag()
}

// told is what an answer said beside its outcome.
type told struct {
	// actionID is the action that a trigger made or changed.
	actionID string
	// cancelled has the ids of the actions that were answered so.
	cancelled   []string
	seriesEnded bool
	operationID string
}

func (cs *clients) sendUnmodelled(ctx context.Context, k *key, try *call) error {
	c := k.commands[try.place]
	kind, stamp := cs.kinds[c.client][k.kind], scheduler.IssuedAt(c.stamp)
	switch c.verb {
	case declare:
		r := k.recurrence
		options := []scheduler.SeriesOption{scheduler.From(r.From), scheduler.Until(r.Until)}
		if r.CatchUp == action.CatchUpLatest { // All is left to the default.
			options = append(options, scheduler.CatchUp(r.CatchUp))
		}
		when := scheduler.Every(r.Every, options...)
		result, err := kind.Schedule(ctx, k.name, c.task.padded(), when, stamp, scheduler.Tenant(k.tenant()))
		try.answer.outcome = string(result.Outcome)
		return err
	case trigger:
		result, err := kind.Schedule(ctx, k.name, c.task.padded(), scheduler.At(c.due),
			stamp, scheduler.Tenant(k.tenant()), scheduler.ID(c.task.ID), scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(k.maxWait))
		try.answer.outcome, try.told.actionID = string(result.Outcome), result.Action.ID
		return err
	case addItem, withdraw:
		return cs.sendToDigest(ctx, k, try)
	case sequence:
		return cs.sendSequence(ctx, k, try)
	case countdown, pause, resume:
		return cs.sendToCountdown(ctx, k, try)
	case skip:
		result, err := kind.Skip(ctx, k.name, c.due, stamp)
		try.answer.outcome = string(result.Outcome)
		return err
	default:
		options := []scheduler.CancelOption{stamp}
		if c.seal {
			options = append(options, scheduler.Seal())
		}
		result, err := kind.Cancel(ctx, k.name, options...)
		try.answer.outcome, try.told.seriesEnded = string(result.Outcome), result.SeriesEnded
		for _, one := range result.Actions {
			if one.Outcome == action.Cancelled {
				try.told.cancelled = append(try.told.cancelled, one.Action.ID)
			}
		}
		return err
	}
}

// logged is what the history of a key that is not modelled has shown.
type logged struct {
	// leftOut has the events that say what does not run. Each has DueAt and Through.
	leftOut []action.Event
	// givenUp has the time at which each action was missed or aborted.
	givenUp map[string]time.Time
	// unread has the spans of time whose events may have outlived the retention before they were read.
	unread []window
	// skipped has the spans in which the key was left unread because a reading had found it at rest.
	skipped []skippedSpan
	// newestSeq and newestAt are those of the newest record that was read, and latest is the latest reading.
	newestSeq uint64
	newestAt  time.Time
	latest    reading
}

type skippedSpan struct {
	window
	after reading
}

// noteUnread notes what may have expired between the key's latest reading and one that returned at this time.
func (k *key) noteUnread(returned time.Time) {
	from, until := cmp.Or(k.newestAt, k.commands[0].send), returned.Add(-retention)
	if !from.Before(until) {
		return
	}
	span := window{from.UnixNano(), until.UnixNano()}
	// A write whose outcome is unknown may land after its call has returned.
	mayHaveWritten := func(c call) bool { return c.inDoubt || c.returned.After(k.latest.sent) }
	if k.latest.atRest && !slices.ContainsFunc(k.calls, mayHaveWritten) {
		k.skipped = append(k.skipped, skippedSpan{span, k.latest})
	} else {
		k.unread = append(k.unread, span)
	}
}

// doubtRest counts a skipped span as unread if a deposed leader, which lacks the newest records, may have shown the rest.
func (v *verdict) doubtRest(k *key) {
	for _, span := range k.skipped {
		if v.mayBeStale(span.after.sent, span.after.returned) {
			k.unread = append(k.unread, span.window)
		}
	}
}

func (cs *clients) readEvents(ctx context.Context, k *key) (reading, error) {
	r := reading{sent: time.Now(), atRest: true}
	history, err := cs.store.History(ctx, k.kind, k.name)
	if err != nil {
		return reading{}, err
	}
	r.returned = time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.noteUnread(r.returned)
	if k.givenUp == nil {
		k.givenUp = map[string]time.Time{}
	}
	dueOf := map[string]time.Time{}
	for _, record := range history {
		r.atRest = record.Series.State != action.SeriesStateActive
		for _, a := range record.Actions {
			dueOf[a.ID], r.atRest = a.DueAt, r.atRest && a.State.Settled()
		}
		if record.Seq <= k.newestSeq {
			continue
		}
		k.newestSeq, k.newestAt = record.Seq, record.At
		for _, e := range record.Events {
			if e.Type == action.TaskMissed || e.Type == action.TaskAborted {
				k.givenUp[e.ActionID] = e.At
			}
			if e.Type == action.TaskCancelled || e.Type == action.TaskMissed {
				e.DueAt, e.Through = dueOf[e.ActionID], dueOf[e.ActionID]
			} else if e.Type != action.OccurrencesLeftOut {
				continue
			}
			k.leftOut = append(k.leftOut, e)
		}
	}
	k.latest = r
	return r, nil
}

// groupByKey orders each key's runs by fire time, and then by attempt.
func groupByKey(runs map[string][]run) map[string][]run {
	byKey := map[string][]run{}
	for _, ofAction := range runs {
		for _, r := range ofAction {
			byKey[r.Key] = append(byKey[r.Key], r)
		}
	}
	for _, ofKey := range byKey {
		slices.SortFunc(ofKey, func(a, b run) int {
			return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Attempt, b.Attempt), a.Began.Compare(b.Began))
		})
	}
	return byKey
}

// judgeUnmodelled makes the checks that all keys outside the model share, and then those of each.
func (v *verdict) judgeUnmodelled(k *key) {
	v.doubtRest(k)
	v.judgeCalls(k)
	v.judgeReadings(k)
	if !k.final.atRest {
		v.report(nothingLost, k, "the key never came to rest")
	} else if !k.afterKill.returned.IsZero() && !k.afterKill.atRest {
		v.report(nothingReturns, k, "the key was at rest, and is live again")
	}
	switch k.commands[0].verb {
	case cancelAll:
		v.judgeTagged(k)
		return
	case eraseAll:
		v.judgeEraseAll(k)
		return
	}
	byAction := map[string][]run{}
	for _, r := range v.runsOfKey[k.name] {
		v.counts["runs"]++
		byAction[r.ID] = append(byAction[r.ID], r)
		if r.Began.Before(r.Due) {
			v.report(neverEarly, k, fmt.Sprintf("%s began %s early", r.ID, r.Due.Sub(r.Began)))
		}
		if first := byAction[r.ID][0]; r.PayloadID != first.PayloadID || r.BusinessKey != first.BusinessKey {
			v.report(sameAction, k, r.ID+" changed between its attempts")
		}
	}
	for id, runs := range byAction {
		v.judgeRepeats(k, runs)
		if slices.ContainsFunc(k.calls, func(c call) bool { return slices.Contains(c.told.cancelled, id) }) ||
			slices.ContainsFunc(k.leftOut, func(e action.Event) bool { return e.ActionID == id }) {
			v.report(answerIsFinal, k, id+" ran, and was said to be cancelled or missed")
		}
		// A step may give up, which its own check looks into.
		if !k.stepsGiveUp && !slices.ContainsFunc(runs, func(r run) bool { return r.Ending == succeeded }) {
			v.report(nothingLost, k, id+" began, and no handler finished it")
		}
	}
	switch k.commands[0].verb {
	case declare:
		v.judgeSeries(k)
		v.judgeSeal(k)
	case addItem:
		v.judgeDigests(k)
	case sequence:
		v.judgeSequences(k)
	case countdown:
		v.judgeCountdown(k)
	default:
		v.judgeDebounce(k)
	}
}

// anyCall reports whether a call of this verb, which was answered or is in doubt, fits.
func (k *key) anyCall(v verb, fits func(command, call) bool) bool {
	return slices.ContainsFunc(k.calls, func(try call) bool {
		c := k.commands[try.place]
		return c.verb == v && (try.err == nil || try.inDoubt) && fits(c, try)
	})
}

func (c call) answered(outcomes ...action.Outcome) bool {
	return c.err == nil && slices.Contains(outcomes, action.Outcome(c.answer.outcome))
}

func (v *verdict) evidence(k *key) []string {
	if k.isTag() {
		return v.taggedEvidence(k)
	}
	r := k.recurrence
	lines := []string{fmt.Sprintf("  every %s from %s until %s, catch_up %s", r.Every, clockTime(r.From), clockTime(r.Until), r.CatchUp)}
	if k.commands[0].verb != declare {
		lines[0] = fmt.Sprintf("  max_wait %s, max_items %d, steps give up: %t", k.maxWait, k.maxItems, k.stepsGiveUp)
	}
	for _, r := range v.runsOfKey[k.name] {
		lines = append(lines, fmt.Sprintf("  due %s with the payload %s: %s", clockTime(r.Due.Local()), r.PayloadID, r))
	}
	for _, e := range k.leftOut {
		lines = append(lines, fmt.Sprintf("  due %s to %s: %s %s %q at %s",
			clockTime(e.DueAt.Local()), clockTime(e.Through.Local()), e.Type, e.ActionID, e.Reason, clockTime(e.At.Local())))
	}
	for _, w := range k.unread {
		lines = append(lines, fmt.Sprintf("  unread from %s to %s", clockTime(time.Unix(0, w.earliest)), clockTime(time.Unix(0, w.latest))))
	}
	for _, span := range k.skipped {
		lines = append(lines, "  read at rest by "+clockTime(span.after.returned))
	}
	return lines
}
