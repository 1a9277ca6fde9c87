//go:build fault && linux

package fault

import (
	"context"
	"errors"
	"testing"

	"github.com/unless/unless/action"
)

func TestTheJudgeFindsEachBrokenPromiseOfACancelAll(t *testing.T) {
	// The cancel is issued at 3 s, and done at 5 s. It has cancelled an action that was due at 8 s.
	begin := func(s *story) {
		s.asks(cancelAll, 3, 0, "", told{})
		s.asks(label, 0, 8, action.Scheduled, told{})
		s.operation = operation{done: second(5), outcomes: map[action.Outcome]int{action.Cancelled: 1}}
	}
	answers := func(s *story, outcome action.Outcome, count int) {
		s.operation.outcomes = map[action.Outcome]int{outcome: count}
	}
	runs := func(s *story) { s.fires("k/1", "k/1", 8) }
	// another adds an action that is issued and sent at these times, and is due at 20 s.
	another := func(s *story, issued, sent float64) {
		s.asks(label, sent, 20, action.Scheduled, told{})
		s.commands[2].stamp = second(issued)
	}
	itRuns := func(s *story) { s.fires("k/2", "k/2", 20) }
	unmatched := func(s *story) { another(s, 0, 0); s.commands[2].unmatched = true }
	unanswered := func(s *story, err error, inDoubt bool) {
		s.calls[0].err, s.calls[0].inDoubt, s.operation = err, inDoubt, operation{}
	}
	final, lost, finish := []rule{doneIsFinal}, []rule{nothingLost}, []rule{operationsFinish}
	judgeTwists(t, begin, map[string]twist{
		"cancelled":                       {func(*story) {}, nil},
		"a start after done":              {runs, final},
		"a start that was answered for":   {func(s *story) { runs(s); answers(s, action.TooLate, 1) }, nil},
		"two starts, one answered for":    {func(s *story) { runs(s); another(s, 0, 3); itRuns(s); answers(s, action.TooLate, 1) }, final},
		"a run that was called cancelled": {func(s *story) { runs(s); s.operation.done = second(9) }, finish},
		"counted twice":                   {func(s *story) { answers(s, action.Cancelled, 2) }, finish},
		"not counted":                     {func(s *story) { answers(s, action.Cancelled, 0) }, finish},
		"never done":                      {func(s *story) { s.operation = operation{} }, finish},
		"forgotten unread":                {func(s *story) { s.operation = operation{forgotten: second(20)} }, nil},
		"a late arrival":                  {func(s *story) { another(s, 0, 6) }, nil},
		"a late arrival that runs":        {func(s *story) { another(s, 0, 6); itRuns(s); answers(s, action.TooLate, 1) }, final},
		"an arrival after the retention":  {func(s *story) { another(s, 0, 14); itRuns(s) }, nil},
		"a later action":                  {func(s *story) { another(s, 4, 4); itRuns(s) }, nil},
		"a later action that is lost":     {func(s *story) { another(s, 4, 4) }, lost},
		"refused as stale":                {func(s *story) { another(s, 4, 15); s.calls[2].answer.outcome = string(action.Stale) }, nil},
		"refused too soon":                {func(s *story) { another(s, 4, 5); s.calls[2].answer.outcome = string(action.Stale) }, lost},
		"an unmatched action":             {func(s *story) { unmatched(s); itRuns(s) }, nil},
		"an unmatched one that is lost":   {unmatched, lost},
		"one that had fired, and is lost": {func(s *story) { another(s, 0, 0); s.commands[2].due = second(2) }, lost},
		"a cancel in doubt":               {func(s *story) { unanswered(s, context.DeadlineExceeded, true) }, nil},
		"a cancel that had no effect":     {func(s *story) { unanswered(s, context.DeadlineExceeded, false) }, lost},
		"a cancel that gave up early":     {func(s *story) { unanswered(s, errors.New("no"), false); runs(s) }, []rule{brokerAwaited}},
		"early":                           {func(s *story) { another(s, 4, 4); itRuns(s); s.runs[0].Began = second(19) }, []rule{neverEarly}},
		"never finished":                  {func(s *story) { another(s, 4, 4); itRuns(s); s.runs[0].Ending = interrupted }, lost},
		"a schedule answered cancelled":   {func(s *story) { another(s, 4, 4); itRuns(s); s.calls[2].answer.outcome = cancelled }, []rule{answerIsFinal}},
		"never at rest":                   {func(s *story) { s.final.atRest = false }, lost},
	})
}
