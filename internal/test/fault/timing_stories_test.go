//go:build fault && linux

package fault

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/action"
)

func (s *story) losesLastAnswer() {
	last := &s.calls[len(s.calls)-1]
	last.answer, last.inDoubt, last.err = answer{}, true, context.DeadlineExceeded
}

func TestTheJudgeFindsEachBrokenPromiseOfADigest(t *testing.T) {
	begin := func(s *story) {
		s.asks(addItem, 0, 10, action.Scheduled, told{})
		s.asks(addItem, 5, 15, action.Scheduled, told{})
		s.fires("d", "k/0 k/1", 15)
	}
	withdraws := func(s *story, outcome action.Outcome) { s.asks(withdraw, 7, 0, outcome, told{}) }
	lose := func(s *story) { s.runs[0].PayloadID = "k/1" }
	once := []rule{itemsOnce}
	judgeTwists(t, begin, map[string]twist{
		"both items":               {func(*story) {}, nil},
		"a lost item":              {lose, once},
		"a withdrawn item":         {func(s *story) { lose(s); withdraws(s, action.Cancelled) }, nil},
		"withdrawn too late":       {func(s *story) { lose(s); withdraws(s, action.TooLate) }, once},
		"a withdrawal in doubt":    {func(s *story) { lose(s); withdraws(s, ""); s.losesLastAnswer() }, nil},
		"withdrawn, and delivered": {func(s *story) { withdraws(s, action.Cancelled) }, once},
		"overtaken, and delivered": {func(s *story) { s.calls[0].answer.outcome = cancelled }, once},
		"in two digests":           {func(s *story) { s.fires("e", "k/1", 16) }, once},
		"one business key":         {func(s *story) { lose(s); s.fires("e", "k/0", 15) }, []rule{sameAction}},
		"out of order":             {func(s *story) { s.runs[0].PayloadID = "k/1 k/0" }, []rule{sameAction}},
		"too many":                 {func(s *story) { s.maxItems = 1 }, []rule{sameAction}},
		"early":                    {func(s *story) { s.runs = nil; s.fires("d", "k/0 k/1", 10) }, []rule{neverEarly}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfASequence(t *testing.T) {
	begin := func(s *story) {
		s.asks(sequence, 0, 10, action.Scheduled, told{})
		s.commands[0].length = 10 * time.Second
		s.fires("k/0-1", "k/0-1", 10)
		s.fires("k/0-2", "k/0-2", 20)
		s.fires("k/0-3", "k/0-3", 30)
	}
	lose := func(s *story) { s.runs = slices.Delete(s.runs, 1, 2) }
	givesUp := func(s *story, at float64) {
		s.runs[1].Ending = failed
		s.stepsGiveUp, s.givenUp = true, map[string]time.Time{"k/0-2": second(at)}
	}
	cancels := func(s *story, at float64) {
		s.asks(cancelKey, at, 0, action.Cancelled, told{cancelled: []string{"k/0-3"}})
	}
	// The key is read as empty before its first step, and next when the retention has passed.
	seemsAtRest := func(s *story) {
		lose(s)
		s.stepsGiveUp = true
		s.latest = reading{sent: second(2), returned: second(3), atRest: true}
		s.noteUnread(second(60))
	}
	lost := []rule{nothingLost}
	judgeTwists(t, begin, map[string]twist{
		"lost after a rest":          {seemsAtRest, lost},
		"a deposed leader's rest":    {func(s *story) { seemsAtRest(s); s.deposesLeader() }, nil},
		"a rest before a late write": {func(s *story) { s.losesLastAnswer(); seemsAtRest(s) }, nil},
		"every step":                 {func(*story) {}, nil},
		"a lost step":                {lose, lost},
		"a part of one in doubt":     {func(s *story) { lose(s); s.losesLastAnswer() }, lost},
		"given up for the next":      {func(s *story) { givesUp(s, 30) }, nil},
		"given up too soon":          {func(s *story) { givesUp(s, 29) }, lost},
		"given up against its will":  {func(s *story) { givesUp(s, 30); s.stepsGiveUp = false }, lost},
		"a cancel":                   {func(s *story) { cancels(s, 25); s.runs = s.runs[:2] }, nil},
		"a cancel that is too late":  {func(s *story) { cancels(s, 25); s.runs = s.runs[:1] }, lost},
		"a run after a cancel":       {func(s *story) { cancels(s, 25) }, []rule{answerIsFinal}},
		"another step's payload":     {func(s *story) { s.runs[1].PayloadID = "k/0-1" }, []rule{sameAction}},
	})
}

func TestTheJudgeFindsEachBrokenPromiseOfACountdown(t *testing.T) {
	firesAt := func(s *story, due float64) {
		s.runs = nil
		s.fires("k/0", "k/0", due)
		s.runs[0].BusinessKey = "job:k:" + second(10).UTC().Format(time.RFC3339Nano)
	}
	pauses := func(s *story, at float64) {
		s.asks(pause, at, 0, action.Paused, told{})
		s.commands[len(s.commands)-1].length = 20 * time.Second
	}
	begin := func(s *story) {
		s.asks(countdown, 0, 10, action.Scheduled, told{})
		pauses(s, 4)
		firesAt(s, 30)
	}
	resumes := func(s *story) { s.asks(resume, 9, 0, action.Resumed, told{}) }
	cancels := func(s *story, at float64) { s.asks(cancelKey, at, 0, action.TooLate, told{}); s.runs = nil }
	wrong := []rule{timeLeftStays}
	judgeTwists(t, begin, map[string]twist{
		"a pause that runs out":  {func(*story) {}, nil},
		"a lost pause":           {func(s *story) { firesAt(s, 10) }, wrong},
		"a pause in doubt":       {func(s *story) { firesAt(s, 10); s.losesLastAnswer() }, nil},
		"a resume":               {func(s *story) { resumes(s); firesAt(s, 15) }, nil},
		"a lost resume":          {resumes, wrong},
		"lengthened by another":  {func(s *story) { pauses(s, 6); firesAt(s, 32) }, wrong},
		"a new business key":     {func(s *story) { s.runs[0].BusinessKey = "job:k:30" }, []rule{sameAction}},
		"moved past a cancel":    {func(s *story) { cancels(s, 12) }, nil},
		"lost to a later cancel": {func(s *story) { cancels(s, 31) }, []rule{nothingLost}},
	})
}
