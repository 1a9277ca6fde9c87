package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/calendar"
)

// series is a key's repeating schedule, with all that the rules keep about it.
// It is shared between copies of a timeline until one of them is cloned.
type series struct {
	ID string `json:"id" cbor:"9,keyasint,omitempty"`
	action.Recurrence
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

	// Through is the instant up to which every occurrence has been made or left out.
	Through time.Time `json:"through" cbor:"16,keyasint,omitzero"`
	// Made counts the occurrences, and so gives their ids.
	Made int `json:"made,omitempty" cbor:"17,keyasint,omitempty"`
	// Fired is the newest fire time at which an occurrence may have started, also of an earlier series of the key.
	// A late declaration brings no occurrence up to it, so none runs twice even after the key has forgotten the action.
	Fired  time.Time `json:"fired,omitzero" cbor:"18,keyasint,omitzero"`
	Paused bool      `json:"paused,omitempty" cbor:"19,keyasint,omitempty"`
	// Taken is the newest fire time whose occurrence an earlier series with the same rule has run, or has left behind to run.
	Taken time.Time `json:"taken,omitzero" cbor:"20,keyasint,omitzero"`
	// Strays has the key's skips that were not given for an occurrence of this series, if it has a zone. They hold only for their exact instants.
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
		ID: s.ID, Kind: t.Kind, Key: t.Key, Recurrence: s.Recurrence, Tenant: s.Tenant, Tags: s.Tags,
		State: action.SeriesStateActive, IssuedAt: s.IssuedAt, Sealed: t.seriesIsSealed(),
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
	switch {
	case s.ended():
		view.State = action.SeriesStateEnded
	case s.Paused:
		view.State, view.NextDueAt = action.SeriesStatePaused, time.Time{}
	}
	return view
}

// nextOccurrence returns the series' waiting occurrence, of which there is at most one. One that has been moved does not count.
func (t Timeline) nextOccurrence() *entry {
	if t.Series == nil {
		return nil
	}
	return t.first(func(e *entry) bool {
		return e.SeriesID == t.Series.ID && e.State == action.StateWaiting && e.FirstDueAt.IsZero()
	})
}

// ended reports whether the series is over for its user. One that is cancelled may still have overdue occurrences to make.
func (s *series) ended() bool { return !s.CancelledAt.IsZero() || !s.EndedAt.IsZero() }

// open reports whether there is a series that may still make an occurrence.
func (s *series) open() bool { return s != nil && s.EndedAt.IsZero() }

func (s *series) rank() time.Time { return orElse(s.Rank, s.IssuedAt) }

// asEntry lets a cancel be held against the series by the rules for an action.
func (s *series) asEntry() *entry {
	return &entry{Stamp: s.Stamp, Terms: s.Terms, Arrival: s.Arrival, StampSeq: s.StampSeq}
}

func (s *series) times() (times, error) {
	t, err := timesOf(s.Recurrence, s.FirstIssuedAt)
	t.first, t.last = later(t.first, s.FirstIssuedAt), sooner(t.last, s.CancelledAt)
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

// times is the fire times of a series: those of a calendar from first to last. A zero last means no end.
type times struct {
	calendar    calendar.Calendar
	first, last time.Time
}

// timesOf gives the times of a recurrence that is declared with this stamp, those before the stamp included if it has a From.
func timesOf(r action.Recurrence, stamp time.Time) (times, error) {
	parsed, err := calendar.Parse(calendar.Spec{Cron: r.Cron, Every: r.Every, Months: r.Months, Zone: r.TimeZone, Anchor: orElse(r.From, stamp)})
	t := times{calendar: parsed, first: orElse(r.From, stamp), last: r.Until}
	if r.Cron == "" && r.From.IsZero() {
		t.first = stamp.Add(1) // The stamp anchors an interval, and is itself no occurrence.
	}
	return t, err
}

// after returns the first time that is later than t, or zero.
func (ts times) after(t time.Time) time.Time {
	next := ts.calendar.After(later(t, ts.first.Add(-1)))
	if !ts.last.IsZero() && next.After(ts.last) {
		return time.Time{}
	}
	return next
}

// latestFor returns the instant up to which an occurrence reaches. That is its fire time, unless it was made by other
// rules of the zone than this process has. If these put it later, it must not be made there again.
func (ts times) latestFor(due time.Time) time.Time { return later(due, ts.calendar.Match(due)) }

// lastOf returns the earliest of the last n times between from and to, or zero.
func (ts times) lastOf(n int, from, to time.Time) time.Time {
	if from, to = later(from, ts.first), sooner(to, ts.last); to.Before(from) {
		return time.Time{}
	}
	return ts.calendar.Last(n, from, to)
}

func (ts times) has(t time.Time) bool { return ts.after(t.Add(-1)).Equal(t) }

// applyToSeries applies an event of the series' own.
func (t *Timeline) applyToSeries(event *Event) {
	s := t.Series
	switch event.Type {
	case action.SeriesDeclared:
		t.Series = &series{
			ID: event.SeriesID, Recurrence: *event.Recurrence, PayloadHash: event.PayloadHash, Encoded: event.Encoded,
			Terms:         event.Terms,
			FirstIssuedAt: event.IssuedAt, ArrivedAt: event.At, Through: event.IssuedAt.Add(-1),
		}
		if s != nil {
			t.Series.Fired, t.Series.Through = s.Fired, later(t.Series.Through, s.Fired)
			t.Series.Paused, t.Series.Rank = s.Paused && !s.ended(), s.rank()
			t.Series.Redeclared = true
		}
		t.takeOver(s, event)
		t.stampSeries(event)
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

// moveSeriesPayload points the series, and the occurrences that share its payload, at the
// newly encoded copy in the record that is being decided. That is how a series gets a new key.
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
	s, newest := t.Series, t.Series.rank()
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
		e.NextAt, e.PayloadSeq, e.Encoded, e.HistoryApart = event.NextAt, s.PayloadSeq, s.Encoded, true
		s.Through, s.Made = e.DueAt, s.Made+1
	case event.Type == action.TaskStarted:
		s.Fired = later(s.Fired, e.DueAt)
	case event.Type == action.TaskCancelled && event.Reason == reasonDisplaced:
		s.Through = e.DueAt.Add(-1) // It comes back if the action that displaced it is cancelled or moved.
	}
}

// Pause is the command that pauses or resumes a key's series.
type Pause struct {
	Resume bool
	Tenant string
}

func (Pause) validate(time.Time) error { return nil }

func (p Pause) decide(d *decider) error {
	s := d.Timeline.Series
	switch {
	case s == nil || s.ended():
		d.Outcome = action.NotFound
	case p.Resume:
		if d.Outcome = action.Resumed; s.Paused {
			if err := d.leaveOutThrough(d.now, reasonPaused); err != nil {
				return err
			}
			d.emit(Event{Type: action.SeriesResumed, SeriesID: s.ID})
			d.shortenBackoffs()
		}
	default:
		if d.Outcome = action.Paused; !s.Paused {
			d.emit(Event{Type: action.SeriesPaused, SeriesID: s.ID})
			d.expire()
		}
	}
	err := d.moveOn()
	d.Series = d.Timeline.SeriesView()
	return err
}

// limit is how long after its fire time an occurrence may still start, or 0.
func (s *series) limit() time.Duration { return shorter(s.StartWithin, s.GiveUpAfter) }

// shorter treats 0 as no limit.
func shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
