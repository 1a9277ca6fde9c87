//go:build fault && linux

package fault

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"
)

// story is a made-up key. It starts as one that keeps every promise: an action is scheduled at 0 s,
// runs at 10 s, is read as completed at 14 s, and is gone after the last kill.
type story struct {
	*key
	runs   []run
	faults []fault
}

func second(n float64) time.Time { return time.Unix(1_800_000_000, 0).Add(time.Duration(n * 1e9)) }

func newStory() *story {
	s := &story{key: &key{kind: plainKind, name: "k"}}
	s.commands = []command{{verb: replace, stamp: second(0), due: second(10), task: task{ID: "k/0"}}}
	s.calls = []call{{sent: second(0), returned: second(1), answer: about(scheduled)}}
	s.final = reading{sent: second(14), returned: second(15), atRest: true, states: [maxCommands]string{completed}}
	s.afterKill = reading{sent: second(200), returned: second(201), atRest: true}
	s.ran(1, 10)
	return s
}

func about(outcome string) answer {
	return answer{outcome: outcome, each: [maxCommands]string{outcome}}
}

func (s *story) ran(attempt int, at float64) {
	s.runs = append(s.runs, run{
		Worker: "worker-0", ID: "k/0", PayloadID: "k/0", BusinessKey: s.kind + ":k:2027-01-15T08:00:10Z",
		Due: second(10), Attempt: attempt, Began: second(at), Ended: second(at + 1), Ending: succeeded,
	})
}

// give adds a command, and a call of it that takes a second.
func (s *story) give(c command, at float64, result call) {
	result.place, result.sent, result.returned = len(s.commands), second(at), second(at+1)
	if c.stamp.IsZero() {
		c.stamp = second(at)
	}
	s.commands, s.calls = append(s.commands, c), append(s.calls, result)
}

// cancelAt5 adds a cancel that is given well before the fire time.
func (s *story) cancelAt5(result call) { s.give(command{verb: cancelKey}, 5, result) }

func (s *story) endsCancelled() { s.runs, s.final.states[0] = nil, cancelled }

// endsForgotten moves the final reading past the retention.
func (s *story) endsForgotten() {
	s.final = reading{sent: second(100), returned: second(101), atRest: true}
}

func (s *story) isFar() {
	s.commands[0].due, s.runs = second(10).Add(year), nil
	s.final.states[0], s.afterKill.states[0] = waiting, waiting
}

func (s *story) isErasedAt5() {
	s.give(command{verb: erase}, 5, call{answer: answer{outcome: erased}})
	s.final.states[0] = absent
}

func (s *story) isMovedTo12() {
	s.give(command{verb: reschedule, due: second(12)}, 5, call{answer: about(rescheduled)})
}

func (s *story) isForcedAt10() {
	s.give(command{verb: cancelKey, force: true}, 10.5, call{answer: about(stopping), attempts: [maxCommands]int{1}})
	s.runs[0].Ending, s.final.states[0] = interrupted, aborted
}

// resumesAt12 has the handler give up, and run again with the progress that it saved.
func (s *story) resumesAt12() {
	s.ran(1, 12)
	s.runs[0].Ending, s.runs[1].Resumed = gaveUp, true
}

func (s *story) isRetried() { s.give(command{verb: retryParked}, 11, call{answer: about(retried)}) }

func (s *story) isUndoneAt12() {
	s.kind, s.runs, s.final.states[0] = undoKind, nil, compensated
	s.ran(1, 10)
	s.ran(1, 12)
	s.runs[1].Undo, s.runs[1].BusinessKey = true, s.runs[1].BusinessKey+":undo"
}

func (s *story) isAskedToUndo() {
	s.give(command{verb: compensate}, 11, call{answer: about(compensating)})
}

// isReplayed sends the schedule again, after the action has been cancelled at 5 s.
func (s *story) isReplayed(at float64, a answer) {
	s.cancelAt5(call{answer: about(cancelled)})
	s.calls, s.runs = append(s.calls, call{sent: second(at), returned: second(at + 1), answer: a}), nil
	s.endsForgotten()
}

func (s *story) leaksAt7(faults ...fault) {
	s.isErasedAt5()
	s.runs, s.faults, s.erasures = nil, faults, []erasure{{sent: second(7), returned: second(8), found: []string{"the payload"}}}
}

func (s *story) repeatsAfter(victim string, at float64) {
	s.faults = []fault{{victim: victim, from: second(at), until: second(at + 1)}}
	s.ran(2, 30)
	s.endsForgotten()
}

func TestTheJudgeFindsEachBrokenPromise(t *testing.T) {
	inDoubt, notRecorded := call{err: context.DeadlineExceeded, inDoubt: true}, call{err: context.DeadlineExceeded}
	stillThere := call{err: errors.New("the timeline was erased or removed meanwhile"), inDoubt: true}
	for name, test := range map[string]struct {
		twist  func(*story)
		broken []rule
	}{
		"nothing wrong":              {func(*story) {}, nil},
		"a run after cancelled":      {func(s *story) { s.cancelAt5(call{answer: about(cancelled)}) }, []rule{answerIsFinal, linearizable}},
		"too late before the start":  {func(s *story) { s.cancelAt5(call{answer: about(tooLate)}) }, []rule{linearizable}},
		"a cancel that saw nothing":  {func(s *story) { s.cancelAt5(call{answer: answer{outcome: registered}}) }, []rule{linearizable}},
		"a doubt that did not land":  {func(s *story) { s.cancelAt5(inDoubt) }, nil},
		"a doubt that landed":        {func(s *story) { s.cancelAt5(inDoubt); s.endsCancelled() }, nil},
		"a failure that landed":      {func(s *story) { s.cancelAt5(notRecorded); s.endsCancelled() }, []rule{linearizable}},
		"cancelled with no cause":    {(*story).endsCancelled, []rule{linearizable}},
		"completed with no run":      {func(s *story) { s.runs = nil }, []rule{linearizable, nothingLost}},
		"a lost timer":               {func(s *story) { s.runs, s.final = nil, reading{} }, []rule{nothingLost}},
		"an early run":               {func(s *story) { s.runs[0].Began, s.final = second(9.999), reading{} }, []rule{neverEarly, nothingLost}},
		"another's payload":          {func(s *story) { s.runs[0].PayloadID = "k/1" }, []rule{sameAction}},
		"an error before a deadline": {func(s *story) { s.cancelAt5(call{err: errors.New("no leader")}) }, []rule{brokerAwaited}},
		"a repeat after an error":    {func(s *story) { s.runs[0].Ending = failed; s.ran(2, 12) }, nil},
		"a repeat after its fault":   {func(s *story) { s.repeatsAfter("worker-0", 10) }, nil},
		"another worker's fault":     {func(s *story) { s.repeatsAfter("worker-1", 10) }, []rule{repeatsExplained}},
		"a fault that came too late": {func(s *story) { s.repeatsAfter(everyone, 20) }, []rule{repeatsExplained}},
		"one attempt run twice":      {func(s *story) { s.repeatsAfter(everyone, 10); s.runs[1].Attempt = 1 }, []rule{repeatsExplained}},

		"forgotten in time":                   {(*story).endsForgotten, nil},
		"forgotten too soon":                  {func(s *story) { s.final.states[0] = absent }, []rule{linearizable}},
		"forgotten with no run":               {func(s *story) { s.endsForgotten(); s.runs = nil }, []rule{linearizable, nothingLost}},
		"a doubt that may have landed unseen": {func(s *story) { s.cancelAt5(inDoubt); s.endsForgotten(); s.runs = nil }, nil},
		"a doubt too late to explain a loss":  {func(s *story) { s.give(command{verb: cancelKey}, 11, inDoubt); s.endsForgotten(); s.runs = nil }, []rule{linearizable}},
		"a run after it was read as cancelled": {func(s *story) {
			s.cancelAt5(inDoubt)
			s.endsForgotten()
			s.sightings = []sighting{{0, cancelled, second(7)}}
		}, []rule{answerIsFinal, linearizable}},
		"a replay that is remembered":          {func(s *story) { s.isReplayed(12, about(cancelled)) }, nil},
		"a replay that is stale":               {func(s *story) { s.isReplayed(20, answer{outcome: stale}) }, nil},
		"a replay that is stale too soon":      {func(s *story) { s.isReplayed(12, answer{outcome: stale}) }, []rule{linearizable}},
		"a replay that is remembered too long": {func(s *story) { s.isReplayed(20, about(cancelled)) }, []rule{linearizable}},
		"shown after its retention":            {func(s *story) { s.expired = []string{"k/0"} }, []rule{historyEnds}},
		"giving up on a key that is there":     {func(s *story) { s.cancelAt5(stillThere) }, []rule{brokerAwaited}},
		"back after the kill":                  {func(s *story) { s.afterKill.states[0] = waiting }, []rule{nothingReturns}},
		"unreadable after the kill":            {func(s *story) { s.afterKill = reading{} }, []rule{nothingLost}},

		"a far action":                    {(*story).isFar, nil},
		"a far action that is back":       {func(s *story) { s.isFar(); s.cancelAt5(call{answer: about(cancelled)}) }, []rule{nothingReturns, linearizable}},
		"a far action that was cut":       {func(s *story) { s.isFar(); s.endsForgotten(); s.afterKill.states[0] = absent }, []rule{linearizable, nothingLost}},
		"a far action that the kill took": {func(s *story) { s.isFar(); s.afterKill.states[0] = absent }, []rule{farActionsStay}},
		"a far action with no payload":    {func(s *story) { s.isFar(); s.afterKill.wrongPayloads = []string{"none"} }, []rule{farActionsStay}},
		"a new ScheduledSeq":              {func(s *story) { s.isFar(); s.scheduledSeqs[0] = []uint64{1, 9} }, []rule{farActionsStay}},

		"an erase":                {func(s *story) { s.isErasedAt5(); s.runs = nil }, nil},
		"a run after an erase":    {(*story).isErasedAt5, []rule{linearizable}},
		"a read after an erase":   {func(s *story) { s.leaksAt7(fault{victim: everyone, from: second(6), until: second(9)}) }, []rule{erasedIsGone}},
		"a deposed leader's read": {func(s *story) { s.leaksAt7(fault{staleReads: true, from: second(6), until: second(9)}) }, nil},
		"a reschedule": {func(s *story) {
			s.isMovedTo12()
			s.runs = nil
			s.ran(1, 12)
			s.runs[0].BusinessKey = "job:k:2027-01-15T08:00:12Z"
		}, nil},
		"a run at the old fire time":         {(*story).isMovedTo12, []rule{linearizable}},
		"a forced stop":                      {(*story).isForcedAt10, nil},
		"an attempt after a stop":            {func(s *story) { s.isForcedAt10(); s.repeatsAfter(everyone, 10) }, []rule{stopIsFinal}},
		"a retry":                            {func(s *story) { s.resumesAt12(); s.isRetried() }, nil},
		"a retry that no one asked for":      {(*story).resumesAt12, []rule{repeatsExplained}},
		"a retry without the saved progress": {func(s *story) { s.resumesAt12(); s.isRetried(); s.runs[1].Resumed = false }, []rule{repeatsExplained}},
		"an undo":                            {func(s *story) { s.isUndoneAt12(); s.isAskedToUndo() }, nil},
		"an undo that no one asked for":      {(*story).isUndoneAt12, []rule{linearizable}},
		"an undo that never ran":             {func(s *story) { s.isUndoneAt12(); s.isAskedToUndo(); s.runs = s.runs[:1]; s.endsForgotten() }, []rule{linearizable}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			test.twist(s)
			found := judge([]*key{s.key}, map[string][]run{"k/0": s.runs}, s.faults).violations
			if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, slices.Sorted(slices.Values(test.broken))) {
				t.Errorf("found %q, want %q", got, test.broken)
			}
		})
	}
}
