//go:build fault && linux

package faulttest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"
)

// story is a made-up key. It starts as one that keeps every promise: an action is scheduled at 0 s and runs at 10 s.
type story struct {
	*key
	runs   []run
	faults []fault
}

func second(n float64) time.Time { return time.Unix(1_800_000_000, 0).Add(time.Duration(n * 1e9)) }

func newStory() *story {
	s := &story{key: &key{name: "k"}}
	s.commands = []command{{verb: replace, stamp: second(0), due: second(10), task: task{ID: "k/0"}}}
	s.calls = []call{{sent: second(0), returned: second(1), answer: about(scheduled)}}
	s.final = reading{sent: second(100), returned: second(101), settled: true, states: [maxCommands]string{completed}}
	s.ran(1, 10)
	return s
}

func about(outcome string) answer {
	return answer{outcome: outcome, each: [maxCommands]string{outcome}}
}

func (s *story) ran(attempt int, at float64) {
	s.runs = append(s.runs, run{
		Worker: "worker-0", ID: "k/0", PayloadID: "k/0", BusinessKey: "job:k:2027-01-15T08:00:10Z",
		Attempt: attempt, Began: second(at), Ended: second(at + 1), Ending: succeeded,
	})
}

// cancelAt5 adds a cancel that is given well before the fire time.
func (s *story) cancelAt5(result call) {
	s.commands = append(s.commands, command{verb: cancelKey, stamp: second(5)})
	result.place, result.sent, result.returned = 1, second(5), second(6)
	s.calls = append(s.calls, result)
}

func (s *story) endsCancelled() { s.runs, s.final.states[0] = nil, cancelled }

func (s *story) repeatsAfter(victim string, at float64) {
	s.faults = []fault{{victim: victim, from: second(at), until: second(at + 1)}}
	s.ran(2, 30)
}

func TestTheJudgeFindsEachBrokenPromise(t *testing.T) {
	inDoubt, notRecorded := call{err: context.DeadlineExceeded, inDoubt: true}, call{err: context.DeadlineExceeded}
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
