//go:build fault && linux

package fault

import (
	"context"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

// schedules adds a schedule, and a call of it that takes a second.
func (s *story) schedules(v verb, tenant string, at, due float64, outcome string) {
	place := len(s.commands)
	a := answerOn(place, outcome)
	if outcome == refused {
		a = answer{outcome: refused}
	}
	s.give(command{verb: v, tenant: tenant, due: second(due), task: task{ID: actionID("k", place)}}, at, call{answer: a})
}

// performs adds a run of a schedule's action at its fire time.
func (s *story) performs(place int, end ending) {
	c := s.commands[place]
	s.runs = append(s.runs, run{
		Worker: "worker-0", ID: c.task.ID, PayloadID: c.task.ID, BusinessKey: "job:k:" + c.due.UTC().Format(time.RFC3339Nano),
		Due: c.due, Attempt: 1, Began: c.due, Ended: c.due.Add(time.Second), Ending: end,
	})
}

func (s *story) lastCall() *call { return &s.calls[len(s.calls)-1] }

func (s *story) searchesLog(erased string, found ...string) {
	s.logSearches = []logSearch{{sent: second(7), returned: second(8), erased: []string{erased}, found: found}}
}

func (s *story) deposesLeader() {
	s.faults = []fault{{staleReads: true, from: second(0), until: second(20)}}
}

var noOrder = []rule{linearizable}

func TestTheJudgeFindsEachBrokenPromiseOfASharedKey(t *testing.T) {
	// The key is acme's until its action has run, from 10 s to 11 s.
	begin := func(s *story) {
		s.schedules(add, "acme", 0, 10, scheduled)
		s.performs(0, succeeded)
		s.sightings = []sighting{{0, completed, second(12)}}
		s.endsForgotten()
	}
	gives := func(s *story, v verb, tenant string, at float64, a answer) {
		s.give(command{verb: v, tenant: tenant}, at, call{answer: a})
	}
	refusal := answer{outcome: refused}
	isCancelled := func(s *story) { s.runs, s.sightings = nil, []sighting{{0, cancelled, second(7)}} }
	judgeTwists(t, begin, map[string]twist{
		"a refusal":                    {func(s *story) { s.schedules(add, "bolt", 5, 15, refused) }, nil},
		"a refused schedule that runs": {func(s *story) { s.schedules(add, "bolt", 5, 15, refused); s.performs(1, succeeded) }, noOrder},
		"a refused cancel that lands":  {func(s *story) { gives(s, cancelKey, "bolt", 5, refusal); isCancelled(s) }, noOrder},
		"a rival that is let in":       {func(s *story) { s.schedules(add, "bolt", 5, 15, scheduled); s.performs(1, succeeded) }, noOrder},
		"a rival on a free key":        {func(s *story) { s.schedules(add, "bolt", 13, 15, scheduled); s.performs(1, succeeded) }, nil},
		"a refusal on a free key":      {func(s *story) { s.schedules(add, "bolt", 13, 15, refused) }, noOrder},
		"a deposed leader's refusal":   {func(s *story) { s.schedules(add, "bolt", 13, 15, refused); s.deposesLeader() }, nil},
		"a stale refusal that runs": {func(s *story) {
			s.schedules(add, "bolt", 13, 15, refused)
			s.deposesLeader()
			s.performs(1, succeeded)
		}, noOrder},
		"the owner is refused":        {func(s *story) { gives(s, cancelKey, "acme", 5, refusal) }, noOrder},
		"a rival's cancel":            {func(s *story) { gives(s, cancelKey, "bolt", 5, about(cancelled)); isCancelled(s) }, noOrder},
		"a cancel with no tenant":     {func(s *story) { gives(s, cancelKey, "", 5, about(cancelled)); isCancelled(s) }, nil},
		"history is hidden":           {func(s *story) { gives(s, cancelKey, "bolt", 13, answer{outcome: registered}) }, nil},
		"a cancel is told of history": {func(s *story) { gives(s, cancelKey, "bolt", 13, about(tooLate)) }, noOrder},
		"an undo is told of history":  {func(s *story) { gives(s, compensate, "bolt", 13, about(notCompensable)) }, noOrder},
		"a refusal names the owner": {func(s *story) {
			gives(s, cancelKey, "bolt", 5, refusal)
			s.lastCall().tenantsShown = []string{"bolt", "acme"}
		}, []rule{tenantsApart}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfAStampedErase(t *testing.T) {
	// The erase is issued at 1 s, between two schedules, and is sent at 5 s.
	begin := func(s *story) {
		s.schedules(add, "", 0, 20, scheduled)
		s.schedules(add, "", 2, 10, scheduled)
		s.give(command{verb: erase, stamped: true, stamp: second(1)}, 5, call{answer: answer{erased, [maxCommands]string{1: kept}}})
		s.performs(1, succeeded)
		s.endsForgotten()
	}
	whileItRuns := func(s *story) { s.lastCall().sent, s.lastCall().returned = second(10.2), second(10.4) }
	judgeTwists(t, begin, map[string]twist{
		"the later action is kept":  {func(*story) {}, nil},
		"the kept action is lost":   {func(s *story) { s.runs = nil }, noOrder},
		"it is not listed":          {func(s *story) { s.lastCall().answer.each[1] = "" }, noOrder},
		"it has the erased payload": {func(s *story) { s.runs[0].PayloadID = "k/0" }, []rule{sameAction}},
		"the erased action runs":    {func(s *story) { s.performs(0, succeeded) }, noOrder},
		"kept with no stamp":        {func(s *story) { s.commands[2].stamped = false }, noOrder},
		"kept while it runs":        {whileItRuns, nil},
		"too late for what it keeps": {func(s *story) {
			whileItRuns(s)
			s.lastCall().answer = answer{outcome: tooLate}
			s.performs(0, succeeded)
		}, noOrder},
		"the log has what is kept":   {func(s *story) { s.searchesLog("k/0", "k/1") }, nil},
		"the log has what is erased": {func(s *story) { s.searchesLog("k/0", "k/1", "k/0") }, []rule{erasedLeavesLog}},
		"a deposed leader's log":     {func(s *story) { s.searchesLog("k/0", "k/0"); s.deposesLeader() }, nil},
		"a log that cannot be read":  {func(s *story) { s.logSearches = []logSearch{{}} }, []rule{erasedLeavesLog}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfARetry(t *testing.T) {
	// The first action is parked at 3 s. A later replace runs at 6 s, and the retry comes at 9 s.
	begin := func(s *story) {
		s.schedules(replace, "", 0, 2, scheduled)
		s.schedules(replace, "", 4, 6, scheduled)
		s.give(command{verb: retryParked}, 9, call{answer: about(superseded)})
		s.performs(0, gaveUp)
		s.performs(1, succeeded)
		s.sightings = []sighting{{1, completed, second(8)}}
		s.endsForgotten()
		s.final.states[0], s.afterKill.states[0] = parked, parked
	}
	isRetried := func(s *story) {
		s.lastCall().answer = about(retried)
		s.performs(0, succeeded)
		s.runs[2].Resumed, s.runs[2].Began, s.runs[2].Ended = true, second(40), second(41)
		s.final.states[0], s.afterKill.states[0] = absent, absent
	}
	isLate := func(s *story) { s.lastCall().sent, s.lastCall().returned = second(30), second(31) }
	judgeTwists(t, begin, map[string]twist{
		"superseded":                        {func(*story) {}, nil},
		"retried all the same":              {isRetried, noOrder},
		"retried by force":                  {func(s *story) { isRetried(s); s.commands[2].force = true }, nil},
		"superseded in spite of force":      {func(s *story) { s.commands[2].force = true }, noOrder},
		"superseded by an add":              {func(s *story) { s.commands[1].verb = add }, noOrder},
		"superseded by one that is gone":    {isLate, nil},
		"retried once the later is gone":    {func(s *story) { isLate(s); isRetried(s) }, noOrder},
		"superseded by one that only waits": {func(s *story) { s.lastCall().sent, s.lastCall().returned = second(5), second(5.5) }, noOrder},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfAReplace(t *testing.T) {
	// The replace is issued when the first action is overdue, but has not started.
	begin := func(s *story) {
		s.schedules(replace, "", 0, 2, scheduled)
		s.schedules(replace, "", 3, 10, scheduled)
		s.lastCall().answer.each[0] = spared
		s.performs(0, succeeded)
		s.runs[0].Began, s.runs[0].Ended = second(5), second(6)
		s.performs(1, succeeded)
		s.endsForgotten()
	}
	judgeTwists(t, begin, map[string]twist{
		"spared":               {func(*story) {}, nil},
		"spared when it ran":   {func(s *story) { s.runs[0].Began = second(2) }, noOrder},
		"spared, and then not": {func(s *story) { s.runs = s.runs[1:] }, []rule{linearizable, nothingLost}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfASeal(t *testing.T) {
	// The series is sealed at 15 s, and declared again at 28 s.
	begin := func(s *story) {
		s.recurrence = action.Recurrence{Every: 10 * time.Second, From: second(10), Until: second(30), CatchUp: action.CatchUpAll}
		s.asks(declare, 0, 0, action.Scheduled, told{})
		s.asks(cancelKey, 15, 0, action.Cancelled, told{seriesEnded: true})
		s.commands[1].seal = true
		s.asks(declare, 28, 0, action.Cancelled, told{})
		s.fires("a", "k/0", 10)
	}
	judgeTwists(t, begin, map[string]twist{
		"it stays ended":          {func(*story) {}, nil},
		"it is declared again":    {func(s *story) { s.lastCall().answer.outcome = scheduled }, []rule{sealHolds}},
		"it runs again":           {func(s *story) { s.fires("c", "k/2", 30) }, []rule{answerIsFinal}},
		"an earlier one is lost":  {func(s *story) { s.runs = nil }, []rule{occursOnce}},
		"it is back after a kill": {func(s *story) { s.afterKill.atRest = false }, []rule{nothingReturns}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfAnEraseAll(t *testing.T) {
	// The erase is issued at 3 s, and done at 5 s. It covers the first action, and keeps the second.
	begin := func(s *story) {
		s.asks(eraseAll, 3, 0, "", told{})
		s.asks(label, 1, 8, action.Scheduled, told{})
		s.asks(label, 0, 9, action.Scheduled, told{})
		s.commands[2].unmatched = true
		s.fires("k/2", "k/2", 9)
		s.operation = operation{done: second(5), outcomes: map[action.Outcome]int{action.Erased: 1, action.Spared: 1}}
	}
	coveredRuns := func(s *story) { s.fires("k/1", "k/1", 8) }
	// isStale adds a schedule that does not match, on the key of the erased action.
	isStale := func(s *story, issued float64) {
		s.commands = append(s.commands, s.commands[1])
		s.commands[3].task.ID = "k/3"
		s.asks(label, 6, 9, action.Stale, told{})
		s.commands[4].unmatched, s.commands[4].stamp = true, second(issued)
	}
	lost := []rule{nothingLost}
	judgeTwists(t, begin, map[string]twist{
		"one is kept":               {func(*story) {}, nil},
		"the kept one is lost":      {func(s *story) { s.runs = nil }, lost},
		"the kept one is stopped":   {func(s *story) { s.runs[0].Ending = interrupted }, lost},
		"it has the erased payload": {func(s *story) { s.runs[0].PayloadID = "k/1" }, []rule{sameAction}},
		"it runs twice":             {(*story).repeatsLast, []rule{repeatsExplained}},
		"a later match is lost":     {func(s *story) { s.commands[1].stamp = second(4) }, lost},
		"a start after done":        {coveredRuns, []rule{doneIsFinal}},
		"a frozen worker's start": {func(s *story) {
			coveredRuns(s)
			s.faults = []fault{{victim: "worker-0", from: second(1), until: second(8)}}
		}, nil},
		"a handler that is stopped":  {func(s *story) { coveredRuns(s); s.runs[1].Ending, s.operation.done = interrupted, second(10) }, nil},
		"too many counted as spared": {func(s *story) { s.operation.outcomes[action.Spared] = 2 }, []rule{operationsFinish}},
		"never done":                 {func(s *story) { s.operation = operation{} }, []rule{operationsFinish}},
		"an erase with no effect":    {func(s *story) { s.calls[0].err, s.operation = context.DeadlineExceeded, operation{} }, lost},
		"older than what is erased":  {func(s *story) { isStale(s, 0.5) }, nil},
		"stale, though it is newer":  {func(s *story) { isStale(s, 2) }, lost},
		"the log has what is erased": {func(s *story) { s.searchesLog("k/1", "k/1") }, []rule{erasedLeavesLog}},
	})
}
