package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
)

// series is a key's repeating schedule, with all that the rules keep about it.
// It is shared between copies of a timeline until one of them is cloned.
type series struct {
	ID string `json:"id" cbor:"9,keyasint,omitempty"`
	Recurrence
	PayloadHash string `json:"payload_hash" cbor:"10,keyasint,omitempty"`
	Terms

	// Stamp, Rank and Arrival are those of the newest declaration, as in an [entry].
	Stamp
	Rank    time.Time `json:"rank,omitzero" cbor:"11,keyasint,omitzero"`
	Arrival int       `json:"arrival" cbor:"12,keyasint,omitempty"`
	// FirstIssuedAt and ArrivedAt are those of the declaration that made it, and fix its times.
	FirstIssuedAt time.Time `json:"first_issued_at" cbor:"13,keyasint,omitzero"`
	ArrivedAt     time.Time `json:"arrived_at" cbor:"14,keyasint,omitzero"`
	// Redeclared says that a declaration has followed the first, of this series or of one that it replaced.
	Redeclared bool `json:"redeclared,omitempty" cbor:"15,keyasint,omitempty"`

	// CountFrom is the instant from which Count counts. CountThrough is the last occurrence, if that comes before 2262.
	CountFrom    time.Time `json:"count_from,omitzero" cbor:"78,keyasint,omitzero"`
	CountThrough time.Time `json:"count_through,omitzero" cbor:"79,keyasint,omitzero"`

	// Through is the instant up to which every occurrence has been made or left out.
	Through time.Time `json:"through" cbor:"16,keyasint,omitzero"`
	// Made counts the occurrences, and so gives their ids.
	Made int `json:"made,omitempty" cbor:"17,keyasint,omitempty"`
	// Fired is the newest fire time at which an occurrence may have started, also of an earlier series of the key.
	// A late declaration brings no occurrence up to it, so none runs twice even after the key has forgotten the action.
	Fired  time.Time `json:"fired,omitzero" cbor:"18,keyasint,omitzero"`
	Paused bool      `json:"paused,omitempty" cbor:"19,keyasint,omitempty"`
	// Taken is the newest fire time whose occurrence an earlier series with the same rule has run, or has left behind
	// to run.
	Taken time.Time `json:"taken,omitzero" cbor:"20,keyasint,omitzero"`
	// Strays has the key's skips that were not given for an occurrence of this series, if it has a zone.
	// They hold only for their exact instants.
	Strays []time.Time `json:"strays,omitempty" cbor:"21,keyasint,omitempty"`
	// CancelledAt is the stamp of the earliest cancel that covers it. No occurrence is due after that.
	CancelledAt time.Time `json:"cancelled_at,omitzero" cbor:"22,keyasint,omitzero"`
	// EndedAt is set once no occurrence is to come. Its retention runs from then.
	EndedAt time.Time `json:"ended_at,omitzero" cbor:"23,keyasint,omitzero"`

	// PayloadSeq, Origin, StampSeq and Encoded are as in an [entry].
	PayloadSeq uint64 `json:"payload_seq,omitempty" cbor:"24,keyasint,omitempty"`
	Origin     uint64 `json:"origin,omitempty" cbor:"25,keyasint,omitempty"`
	StampSeq   uint64 `json:"stamp_seq,omitempty" cbor:"26,keyasint,omitempty"`
	Encoded    bool   `json:"encoded,omitempty" cbor:"27,keyasint,omitempty"`
}

// SeriesView returns the key's series, or the zero value.
func (t Timeline) SeriesView() action.Series {
	s := t.Series
	if s == nil {
		return action.Series{}
	}
	view := action.Series{
		ID:         s.ID,
		Kind:       t.Kind,
		Key:        t.Key,
		Recurrence: action.Recurrence(s.Recurrence),
		Tenant:     s.Tenant,
		Tags:       s.Tags.View(),
		Priority:   s.Priority,
		State:      action.SeriesStateActive,
		IssuedAt:   s.IssuedAt,
		LastDueAt:  s.CountThrough,
		Sealed:     t.seriesIsSealed(),
		// In format 2, only the stamps show it.
		Redeclared: s.Redeclared || s.IssuedAt.After(s.FirstIssuedAt),
	}
	view.CatchUp = catchUpOf(s.Recurrence)
	if next := t.nextOccurrence(); next != nil {
		view.NextDueAt = next.DueAt
	} else if s.open() && !s.Paused {
		// Another action stands in for it. In a zone that this process does not know, the time stays unknown.
		if times, err := s.times(); err == nil {
			view.NextDueAt = s.nextTime(times)
		}
	}
	view.NextDueAt = sooner(view.NextDueAt, t.firstMovedAfter(time.Time{}, isWaiting))
	switch {
	case s.ended():
		view.State = action.SeriesStateEnded
	case s.Paused:
		view.State, view.NextDueAt = action.SeriesStatePaused, time.Time{}
	}
	return view
}

// nextOccurrence returns the series' waiting occurrence, of which there is at most one.
// One that has been moved does not count.
func (t Timeline) nextOccurrence() *entry {
	if t.Series == nil {
		return nil
	}
	return t.first(func(e *entry) bool {
		return e.SeriesID == t.Series.ID && e.State == action.StateWaiting && e.FirstDueAt.IsZero()
	})
}

// ended reports whether the series is over for its user.
// One that is cancelled may still have overdue occurrences to make.
func (s *series) ended() bool { return !s.CancelledAt.IsZero() || !s.EndedAt.IsZero() }

// open reports whether there is a series that may still make an occurrence.
func (s *series) open() bool { return s != nil && s.EndedAt.IsZero() }

func (s *series) rank() time.Time { return orElse(s.Rank, s.IssuedAt) }

// asEntry returns the series as an action, so that the same rules say whether a cancel covers it.
func (s *series) asEntry() *entry {
	return &entry{Stamp: s.Stamp, Terms: s.Terms, Arrival: s.Arrival, StampSeq: s.StampSeq}
}

func (s *series) times() (times, error) {
	t, err := timesOf(s.Recurrence, s.FirstIssuedAt)
	t.first = later(t.first, s.FirstIssuedAt)
	t.last = sooner(t.last, s.CancelledAt)
	if !s.CountThrough.IsZero() {
		t.last = sooner(t.last, t.latestFor(s.CountThrough))
	}
	return t, err
}

// nextTime returns the first fire time that has been neither made nor left out, or zero.
func (s *series) nextTime(ts times) time.Time {
	// Through is an occurrence, unless the series has had none yet, or a displaced one is to come back.
	hasBegun := s.Made > 0 || s.Through.After(later(s.FirstIssuedAt, s.Fired))
	if !hasBegun || ts.has(s.Through.Add(1)) {
		return ts.after(s.Through)
	}
	return ts.after(ts.latestFor(s.Through))
}

// applyToSeries applies an event of the series' own.
func (t *Timeline) applyToSeries(event *Event) {
	s := t.Series
	switch event.Type {
	case action.SeriesDeclared:
		t.beginSeries(event)
	case action.SeriesRedeclared:
		s.Redeclared = true
		if event.Recurrence != nil {
			s.CatchUp = event.Recurrence.CatchUp
		}
		if event.Encoded {
			t.moveSeriesPayload(event.PayloadHash)
		}
		t.stampSeries(event)
	case action.SeriesPaused, action.SeriesResumed:
		s.Paused = event.Type == action.SeriesPaused
	case action.SeriesCancelled:
		s.CancelledAt = event.IssuedAt
	case action.SeriesEnded:
		s.EndedAt = event.At
	case action.OccurrencesLeftOut:
		s.Through = later(s.Through, event.Through)
		if event.Reason == reasonReplaced && event.Through.After(s.IssuedAt) && s.Made == 0 {
			s.Taken = later(s.Taken, event.Through) // The series before it has run these, at other instants.
		}
	default:
	}
}

// beginSeries puts the series of a declaration in the place of the key's, and hands on what must outlast that one.
func (t *Timeline) beginSeries(declared *Event) {
	old := t.Series
	s := &series{
		ID:            declared.SeriesID,
		Recurrence:    *declared.Recurrence,
		PayloadHash:   declared.PayloadHash,
		Encoded:       declared.Encoded,
		Terms:         declared.Terms,
		FirstIssuedAt: declared.IssuedAt,
		ArrivedAt:     declared.At,
		CountFrom:     declared.CountFrom,
		CountThrough:  declared.CountThrough,
		Through:       declared.IssuedAt.Add(-1),
	}
	if old != nil {
		s.Fired = old.Fired
		s.Through = later(s.Through, old.Fired)
		s.Paused = old.Paused && !old.ended()
		s.Rank = old.rank()
		s.Redeclared = true
	}
	t.Series = s
	t.takeOver(old, declared)
	t.stampSeries(declared)
}

// moveSeriesPayload points the series, and the occurrences that share its payload, at the
// newly encoded copy in the record that is being decided. That is how a series moves to a new encryption key.
func (t *Timeline) moveSeriesPayload(hash string) {
	s := t.Series
	for i := range t.Entries {
		if e := &t.Entries[i]; e.SeriesID == s.ID && e.PayloadSeq == s.PayloadSeq {
			e.PayloadSeq, e.Encoded = 0, true
		}
	}
	s.PayloadSeq, s.PayloadHash, s.Encoded = 0, hash, true
}

// stampSeries gives the series and its waiting occurrences the stamp of a declaration.
func (t *Timeline) stampSeries(declared *Event) {
	s := t.Series
	newest := s.rank()
	t.Arrivals++
	s.Stamp, s.StampSeq = s.raisedTo(declared.Stamp), 0
	s.Arrival, s.Rank = t.Arrivals, time.Time{}
	if s.Unstamped && !s.IssuedAt.After(newest) {
		s.Rank = newest.Add(1)
	}
	for i := range t.Entries {
		if e := &t.Entries[i]; e.SeriesID == s.ID && e.State == action.StateWaiting {
			e.takeStamp(s)
		}
	}
}

func (e *entry) takeStamp(s *series) {
	e.Stamp, e.StampSeq = s.Stamp, s.StampSeq
	e.Arrival, e.Rank = s.Arrival, s.Rank
}

// followOccurrence keeps the series in step with an event of one of its occurrences.
func (t *Timeline) followOccurrence(e *entry, event *Event) {
	s := t.Series
	switch {
	case s == nil:
	case event.Type == action.TaskScheduled:
		e.takeStamp(s)
		e.NextAt = event.NextAt
		e.PayloadSeq, e.Encoded = s.PayloadSeq, s.Encoded
		e.HistoryApart = true
		s.Through = e.DueAt
		s.Made++
	case event.Type == action.TaskStarted:
		s.Fired = later(s.Fired, e.DueAt)
	case event.Type == action.TaskCancelled && event.Reason == reasonDisplaced:
		s.Through = e.DueAt.Add(-1) // It comes back if the action that displaced it is cancelled or moved.
	}
}

// limit is how long after its fire time an occurrence may still start, or 0.
func (s *series) limit() time.Duration { return shorter(s.StartWithin, s.GiveUpAfter) }

// shorter treats 0 as no limit.
func shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
