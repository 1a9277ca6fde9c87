//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

type twist struct {
	apply  func(*story)
	broken []rule
}

func judgeTwists(t *testing.T, begin func(*story), twists map[string]twist) {
	for name, test := range twists {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.commands, s.calls, s.runs = nil, nil, nil
			begin(s)
			test.apply(s)
			runs := map[string][]run{}
			for _, r := range s.runs {
				runs[r.ID] = append(runs[r.ID], r)
			}
			found := judge([]*key{s.key}, runs, s.faults).violations
			if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, slices.Sorted(slices.Values(test.broken))) {
				t.Errorf("found %q, want %q", got, test.broken)
			}
		})
	}
}

// asks adds a command with a payload of its own, and a call of it that takes a second.
func (s *story) asks(v verb, at, due float64, outcome action.Outcome, said told) {
	s.calls = append(s.calls, call{place: len(s.commands), sent: second(at), returned: second(at + 1), answer: answer{outcome: string(outcome)}, told: said})
	s.commands = append(s.commands, command{verb: v, stamp: second(at), due: second(due), task: task{ID: actionID("k", len(s.commands))}})
}

func (s *story) fires(id, payload string, due float64) {
	s.runs = append(s.runs, run{
		Worker: "worker-0", Key: "k", ID: id, PayloadID: payload, BusinessKey: fmt.Sprint("job:k:", due),
		Due: second(due), Attempt: 1, Began: second(due), Ended: second(due + 1), Ending: succeeded,
	})
}

func (s *story) repeatsLast() {
	again := s.runs[len(s.runs)-1]
	again.Attempt, again.Began = 2, again.Began.Add(2*lease)
	s.runs = append(s.runs, again)
}

func TestTheJudgeFindsEachBrokenPromiseOfASeries(t *testing.T) {
	begin := func(s *story) {
		s.recurrence = action.Recurrence{Every: 10 * time.Second, From: second(10), Until: second(30), CatchUp: action.CatchUpLatest}
		s.asks(declare, 0, 0, action.Scheduled, told{})
		s.fires("a", "k/0", 10)
		s.fires("b", "k/0", 20)
		s.fires("c", "k/0", 30)
	}
	lose := func(s *story) { s.runs = slices.Delete(s.runs, 1, 2) }
	record := func(s *story, reason string, at float64) {
		s.leftOut = append(s.leftOut, action.Event{Type: action.OccurrencesLeftOut, Reason: reason, At: second(at), DueAt: second(20), Through: second(20)})
	}
	unread := func(s *story, from, until float64) {
		s.unread = []window{{second(from).UnixNano(), second(until).UnixNano()}}
	}
	all := func(s *story) { s.recurrence.CatchUp = action.CatchUpAll }
	skips := func(s *story, outcome action.Outcome) { s.asks(skip, 5, 20, outcome, told{}) }
	cancels := func(s *story) { s.asks(cancelKey, 15, 0, action.Cancelled, told{seriesEnded: true}) }
	redeclares := func(s *story) { s.asks(declare, 25, 0, action.Scheduled, told{}) }
	once := []rule{occursOnce}
	judgeTwists(t, begin, map[string]twist{
		"every occurrence":             {func(*story) {}, nil},
		"a lost occurrence":            {lose, once},
		"one occurrence as two":        {func(s *story) { s.fires("d", "k/0", 20) }, once},
		"left out for a newer one":     {func(s *story) { lose(s); record(s, "catch_up", 30) }, nil},
		"left out with no newer one":   {func(s *story) { lose(s); record(s, "catch_up", 29) }, once},
		"left out in spite of all":     {func(s *story) { lose(s); record(s, "catch_up", 30); all(s) }, once},
		"left out, and run":            {func(s *story) { record(s, "catch_up", 30) }, once},
		"a record that expired unread": {func(s *story) { lose(s); unread(s, 25, 35) }, nil},
		"unread at another time":       {func(s *story) { lose(s); unread(s, 0, 5) }, once},
		"unread, and lost with all":    {func(s *story) { lose(s); unread(s, 25, 35); all(s) }, once},
		"a skip":                       {func(s *story) { lose(s); record(s, "skipped", 10); skips(s, action.Cancelled) }, nil},
		"a skip with no record":        {func(s *story) { lose(s); skips(s, action.Cancelled) }, once},
		"a skip that was too late":     {func(s *story) { lose(s); record(s, "skipped", 10); skips(s, action.TooLate) }, once},
		"a run after a skip":           {func(s *story) { skips(s, action.Cancelled) }, []rule{answerIsFinal}},
		"a cancel":                     {func(s *story) { cancels(s); s.runs = s.runs[:1] }, nil},
		"a run after a cancel":         {cancels, []rule{answerIsFinal}},
		"a restart":                    {func(s *story) { cancels(s); redeclares(s); lose(s); s.runs[1].PayloadID = "k/2" }, nil},
		"a restart that is lost":       {func(s *story) { cancels(s); redeclares(s); s.runs = s.runs[:1] }, once},
		"a replaced payload":           {redeclares, []rule{latestPayload}},
		"early":                        {func(s *story) { s.runs[1].Began = second(19) }, []rule{neverEarly}},
		"at no time of the series":     {func(s *story) { s.fires("d", "k/0", 21) }, []rule{sameAction}},
		"never finished":               {func(s *story) { s.runs[1].Ending = interrupted }, []rule{nothingLost}},
		"a repeat with no fault":       {(*story).repeatsLast, []rule{repeatsExplained}},
		"a repeat after a kill":        {func(s *story) { s.repeatsLast(); s.runs[2].Ending = "" }, nil},
		"never at rest":                {func(s *story) { s.final.atRest = false }, []rule{nothingLost}},
		"back after the kill":          {func(s *story) { s.afterKill.atRest = false }, []rule{nothingReturns}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfADebounce(t *testing.T) {
	begin := func(s *story) {
		s.asks(trigger, 0, 10, action.Scheduled, told{actionID: "k/0"})
		s.asks(trigger, 5, 15, action.Scheduled, told{actionID: "k/0"})
		s.fires("k/0", "k/1", 15)
	}
	firesAt := func(s *story, payload string, due float64) { s.runs = nil; s.fires("k/0", payload, due) }
	cancels := func(s *story, at float64) {
		s.asks(cancelKey, at, 0, action.Cancelled, told{cancelled: []string{"k/0"}})
	}
	overtaken := func(s *story, cancelAt float64) {
		s.asks(cancelKey, cancelAt, 0, action.TooLate, told{})
		s.calls[1].answer.outcome, s.runs = cancelled, nil
	}
	judgeTwists(t, begin, map[string]twist{
		"moved past a cancel": {func(s *story) { overtaken(s, 12) }, nil},
		"moved past a cancel that came first": {func(s *story) {
			overtaken(s, 12)
			s.calls[len(s.calls)-1].answer.outcome = string(action.Registered)
		}, nil},
		"moved short of a cancel": {func(s *story) { overtaken(s, 16) }, []rule{nothingLost}},
		"the latest payload":      {func(*story) {}, nil},
		"an older payload":        {func(s *story) { firesAt(s, "k/0", 15) }, []rule{latestPayload, nothingLost}},
		"a trigger in doubt": {func(s *story) {
			firesAt(s, "k/0", 10)
			s.calls[1] = call{place: 1, inDoubt: true, err: context.DeadlineExceeded}
		}, nil},
		"no one's payload":           {func(s *story) { firesAt(s, "other", 15) }, []rule{sameAction, nothingLost}},
		"at the older fire time":     {func(s *story) { firesAt(s, "k/1", 10) }, []rule{neverEarly}},
		"at max_wait":                {func(s *story) { firesAt(s, "k/1", 12); s.maxWait = 12 * time.Second }, nil},
		"before max_wait":            {func(s *story) { firesAt(s, "k/1", 11); s.maxWait = 12 * time.Second }, []rule{neverEarly}},
		"no run":                     {func(s *story) { s.runs = nil }, []rule{nothingLost}},
		"one payload in two actions": {func(s *story) { s.fires("k/1", "k/1", 16) }, []rule{repeatsExplained}},
		"a repeat with no fault":     {(*story).repeatsLast, []rule{repeatsExplained}},
		"a cancel":                   {func(s *story) { cancels(s, 7); s.runs = nil }, nil},
		"a cancel that is too old":   {func(s *story) { cancels(s, 3); s.runs = nil }, []rule{nothingLost}},
		"a run after a cancel":       {func(s *story) { cancels(s, 7) }, []rule{answerIsFinal}},
		"an overtaken trigger's run": {func(s *story) { s.calls[1].answer.outcome = cancelled }, []rule{answerIsFinal}},
	})
}
