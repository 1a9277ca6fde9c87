package projections

import (
	"container/heap"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// streak is a run of failed attempts of one action. A key has at most one, since its actions run one at a time.
type streak struct {
	actionID string
	since    time.Time
	// queued stands for it in the queue, from its second failure on.
	queued *entry
}

// streaks lies beside a tally's entries, so that only a failing action takes memory here.
type streaks struct {
	byKey   map[keyHash]*streak
	bySince queue
}

// note follows a key's streak through a record.
func (s *streaks) note(key keyHash, events []action.Event, actions []action.Action) {
	for _, event := range events {
		switch {
		case event.Type == action.TaskFailed, event.Type == action.CompensationFailed, attemptSucceeded(event):
			s.end(key)
		case attemptFailed(event):
			s.lengthen(key, event)
		}
	}
	present := s.byKey[key]
	if present == nil {
		return
	}
	goesOn := slices.ContainsFunc(actions, func(a action.Action) bool {
		return a.ID == present.actionID && a.State.Live() && a.SnoozedSince.IsZero()
	})
	if !goesOn {
		s.end(key)
	}
}

func (s *streaks) lengthen(key keyHash, failure action.Event) {
	switch present := s.byKey[key]; {
	case present == nil || present.actionID != failure.ActionID:
		s.end(key)
		s.byKey[key] = &streak{actionID: failure.ActionID, since: failure.At}
	case present.queued == nil:
		present.queued = &entry{at: present.since.UnixNano()}
		heap.Push(&s.bySince, present.queued)
	}
}

func (s *streaks) end(key keyHash) {
	if present := s.byKey[key]; present != nil && present.queued != nil {
		heap.Remove(&s.bySince, int(present.queued.index))
	}
	delete(s.byKey, key)
}

// stuck counts the streaks that have lasted for stuckAfter, and gives the length of the longest.
func (s *streaks) stuck(now time.Time) (count int, longest time.Duration) {
	if longest = s.bySince.age(now); longest < stuckAfter {
		return 0, 0
	}
	latest := now.Add(-stuckAfter).UnixNano()
	for _, e := range s.bySince {
		if e.at <= latest {
			count++
		}
	}
	return count, longest
}
