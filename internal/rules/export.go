package rules

import (
	"slices"
	"strconv"
	"time"

	"github.com/unless/unless/action"
)

// Omission says why an export leaves something out.
type Omission string

// The omissions. An action that is parked or being undone has its state as the reason.
const (
	// OmitStopping is a running action that a cancel has asked to stop.
	OmitStopping Omission = "stopping"
	// OmitProgress is the saved progress of an action that is itself exported.
	OmitProgress Omission = "progress"
	// OmitSeal is a seal, which turns away schedules that are still to come.
	OmitSeal Omission = "seal"
	// OmitSkips is the coming skips of a key that has no series.
	OmitSkips Omission = "skips"
)

// LeftOut is something on a key that still matters, and that an export does not have. ID is empty if it is no action.
type LeftOut struct {
	ID     string
	Reason Omission
}

// Export returns the schedules, without their payloads, that make what is pending on the key again.
//
// They are to be given in this order. The series comes last, since it makes its next occurrence as soon as it is
// there, unless it finds that occurrence, or an action that stands in for it.
func (t Timeline) Export(now time.Time) (pending []Schedule, leftOut []LeftOut) {
	withSeries := t.plainOccurrence()
	for i := range t.Entries {
		switch e := &t.Entries[i]; {
		case e.State.Settled(), e == withSeries:
		case e.State.Parked(), e.State == action.StateCompensating:
			leftOut = append(leftOut, LeftOut{ID: e.ID, Reason: Omission(e.State)})
		case e.Stopping:
			leftOut = append(leftOut, LeftOut{ID: e.ID, Reason: OmitStopping})
		default:
			pending = append(pending, t.exportAction(e))
			if e.HasProgress {
				leftOut = append(leftOut, LeftOut{ID: e.ID, Reason: OmitProgress})
			}
		}
	}
	// Overdue actions start as they arrive. So one that is under way comes first, and then the others by fire time.
	slices.SortStableFunc(pending, func(a, b Schedule) int {
		if (a.Import.Attempt == 0) != (b.Import.Attempt == 0) {
			return b.Import.Attempt - a.Import.Attempt
		}
		return a.When.at.Compare(b.When.at)
	})
	switch {
	case t.Series.open():
		pending = append(pending, t.exportSeries(now))
	case t.comingSkips(now) > 0:
		leftOut = append(leftOut, LeftOut{Reason: OmitSkips})
	}
	if t.SeriesSealed || slices.ContainsFunc(t.Cancels, func(c RememberedCancel) bool { return c.Seal }) {
		leftOut = append(leftOut, LeftOut{Reason: OmitSeal})
	}
	return pending, leftOut
}

// plainOccurrence returns the series' next occurrence if the series alone can make it again, or else nil.
func (t Timeline) plainOccurrence() *entry {
	s, next := t.Series, t.nextOccurrence()
	if !s.open() || next == nil {
		return nil
	}
	isLastMade := next.ID == s.ID+"-"+strconv.Itoa(s.Made) && next.DueAt.Equal(s.Through)
	if !isLastMade || next.PayloadSeq != s.PayloadSeq {
		return nil
	}
	return next
}

func (t Timeline) exportAction(e *entry) Schedule {
	return Schedule{
		ID:    e.ID,
		Stamp: Stamp{IssuedAt: e.IssuedAt},
		Terms: e.Terms,
		When:  At(e.askedAt()),
		Mode:  e.Mode,
		Import: &Import{
			Imported: Imported{FirstIssuedAt: e.FirstIssuedAt, FirstDueAt: e.FirstDueAt, Stoppage: t.exportStoppage(e), NextStepAt: e.NextStepAt},
			Step:     e.Step,
			SeriesID: e.SeriesID,
			Items:    t.exportItems(e),
			Full:     e.Digest != nil && e.Digest.Full,
			NextAt:   e.NextAt,
			Attempt:  e.Attempt,
			Running:  e.Lease != nil,
			Paused:   e.SeriesID != "" && t.Series != nil && t.Series.Paused,
		},
	}
}

func (t Timeline) exportSeries(now time.Time) Schedule {
	s := t.Series
	state := &Import{
		Imported: Imported{
			FirstIssuedAt: s.FirstIssuedAt,
			Through:       s.Through,
			Made:          s.Made,
			Fired:         s.Fired,
			Taken:         s.Taken,
		},
		Paused:      s.Paused,
		CountFrom:   s.CountFrom,
		CancelledAt: s.CancelledAt,
		Skips:       t.Skips[t.passedSkips(now):],
	}
	for _, skip := range state.Skips {
		if slices.ContainsFunc(s.Strays, skip.Equal) {
			state.Strays = append(state.Strays, skip)
		}
	}
	if next := t.plainOccurrence(); next != nil {
		state.NextDueAt = next.DueAt
	}
	return Schedule{
		ID:     s.ID,
		Stamp:  Stamp{IssuedAt: s.IssuedAt},
		Terms:  s.Terms,
		When:   StoredRepeat(s.Recurrence, ""),
		Import: state,
	}
}
