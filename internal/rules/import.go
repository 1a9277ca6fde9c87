package rules

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// maxImportMarks is as many rows as an export has for one key.
const maxImportMarks = maxUnsettled + 1

// Import is what an exported action or series has beyond the schedule that made it.
//
// It keeps its stamp, so that cancels and later schedules mean to it what they meant before. That stamp may be older
// than the retention. What it must not do is run twice, so the key remembers its imports by themselves, and the time of
// the export says whether the key could have forgotten one.
type Import struct {
	Imported
	// Backfill also takes an overdue action from an export that is older than the retention.
	Backfill bool
	// Paused says that the series is, or that of an occurrence.
	Paused bool

	// SeriesID, NextAt and Attempt are an action's. Running says that the attempt was under way, and changes nothing.
	SeriesID string
	NextAt   time.Time
	Attempt  int
	Running  bool
	// Items and Full are a digest's.
	Items []ImportedItem
	Full  bool

	// NextDueAt is the fire time of a series' waiting occurrence, unless that is imported by itself.
	NextDueAt time.Time
	// CountFrom, CancelledAt, Skips and Strays are a series'.
	CountFrom     time.Time
	CancelledAt   time.Time
	Skips, Strays []time.Time
	// Step is set for a step of a sequence.
	Step *Membership
}

// Imported is the state that an event brings along from another namespace. [entry] and [series] explain the fields.
type Imported struct {
	ExportedAt    time.Time `json:"exported_at" cbor:"1,keyasint,omitzero"`
	FirstIssuedAt time.Time `json:"first_issued_at,omitzero" cbor:"2,keyasint,omitzero"`
	FirstDueAt    time.Time `json:"first_due_at,omitzero" cbor:"3,keyasint,omitzero"`
	Through       time.Time `json:"through,omitzero" cbor:"4,keyasint,omitzero"`
	Made          int       `json:"made,omitempty" cbor:"5,keyasint,omitempty"`
	Fired         time.Time `json:"fired,omitzero" cbor:"6,keyasint,omitzero"`
	Taken         time.Time `json:"taken,omitzero" cbor:"7,keyasint,omitzero"`
	NextStepAt    time.Time `json:"next_step_at,omitzero" cbor:"56,keyasint,omitzero"`
	Stoppage      *Stoppage `json:"stoppage,omitempty" cbor:"50,keyasint,omitempty"`
}

// importMark says for the retention that an id was imported. A busy key forgets the action itself sooner.
type importMark struct {
	// ID is a hash, as in a [tombstone].
	ID         string    `json:"id" cbor:"1,keyasint,omitempty"`
	ExportedAt time.Time `json:"exported_at" cbor:"2,keyasint,omitzero"`
	ArrivedAt  time.Time `json:"arrived_at" cbor:"3,keyasint,omitzero"`
}

func (im *Import) validate(when When, now time.Time) error {
	switch {
	case im.ExportedAt.IsZero():
		return input.Refuse("exported_at", "is missing")
	case im.Attempt < 0 || im.Attempt > math.MaxInt32:
		return input.Refuse("attempt", "must be 0 to %d, not %d", math.MaxInt32, im.Attempt)
	case im.Made < 0 || im.Made > math.MaxInt-math.MaxInt32:
		return input.Refuse("made", "is not a count of occurrences")
	case len(im.Skips) > maxSkips:
		return input.Refuse("skips", "has %d entries; the limit is %d", len(im.Skips), maxSkips)
	case when.repeats && (im.FirstIssuedAt.IsZero() || im.Through.IsZero()):
		return input.Refuse("through", "and first_issued_at are needed for a series")
	case !im.NextDueAt.IsZero() && (im.Made == 0 || !im.NextDueAt.Equal(im.Through)):
		return input.Refuse("due_at", "of a series must be that of the last occurrence that it made")
	}
	times := []time.Time{
		im.ExportedAt, im.FirstIssuedAt, im.FirstDueAt, im.Through, im.Fired, im.Taken, im.CancelledAt, im.NextAt,
		im.NextStepAt,
	}
	if s := im.Stoppage; s != nil {
		if err := input.ValidateSpan("paused_for", s.Delay); err != nil {
			return err
		}
		times = append(times, s.Since, s.Until)
	}
	for _, at := range append(times, im.Skips...) {
		if !at.IsZero() && (at.Unix() < 0 || at.Sub(now) > 2*input.MaxSpan) {
			return input.Refuse("item", "has the time %s, which no export gives", at.Format(time.RFC3339))
		}
	}
	return input.ValidateOptionalID(im.SeriesID)
}

func (s Schedule) decideImport(d *decider) error {
	if outcome := s.importObstacle(d); outcome != "" {
		d.Outcome = outcome
		return nil
	}
	if s.InPlaceOnly {
		return ErrNewAction
	}
	d.Data = s.Payload
	if s.When.repeats {
		return s.importSeries(d)
	}
	return s.importAction(d)
}

// importObstacle returns the outcome of an import that is to change nothing, or else nothing.
func (s Schedule) importObstacle(d *decider) action.Outcome {
	t, im := &d.Timeline, s.Import
	seriesID := im.SeriesID
	if s.When.repeats {
		seriesID = s.ID
	}
	// Once a row of this export is in, the stamps that the key forgets may be those of its other rows.
	hasBegun := slices.ContainsFunc(t.Imports, func(m importMark) bool { return m.ExportedAt.Equal(im.ExportedAt) })
	switch known := t.find(s.ID); {
	case known != nil && known.State == action.StateCancelled, t.hasTombstone(s.Tenant, s.ID):
		return action.Cancelled
	case known != nil, t.importMarkOf(s.ID) != nil, t.Series != nil && t.Series.ID == seriesID:
		return action.Duplicate
	case im.Step != nil && !hasBegun && t.hasTombstone(s.Tenant, im.Step.sequenceID(s.ID)):
		return action.Cancelled
	case !s.IssuedAt.After(t.ErasedAt), !hasBegun && !s.IssuedAt.After(t.Forgotten):
		return action.Stale
	case seriesID != "" && im.Attempt == 0 && t.hasSeriesOver(s.IssuedAt):
		return action.Superseded
	case s.When.repeats && t.cancelOfSeries(&entry{Stamp: s.Stamp, Terms: s.Terms, Arrival: t.Arrivals + 1}) != nil:
		return action.Cancelled
	case s.When.repeats:
		return ""
	}
	due := s.When.From(s.IssuedAt)
	holder := t.first(func(e *entry) bool { return e.askedAt().Equal(due) && e.State != action.StateCancelled })
	// Between two waiting schedules for one instant, their stamps decide.
	stampsDecide := holder != nil && isWaiting(holder) && holder.SeriesID == "" && seriesID == "" && im.Attempt == 0
	switch {
	case holder != nil && !stampsDecide:
		return action.Duplicate
	case !s.importedFireTime().After(d.now) && im.ExportedAt.Before(d.now.Add(-d.retention)) && !im.Backfill:
		// An earlier import may have run it, and be forgotten.
		return action.Stale
	}
	return ""
}

// hasSeriesOver reports whether the key has a series that an imported one with this stamp must leave alone.
func (t *Timeline) hasSeriesOver(stamp time.Time) bool {
	return t.keepsSeries() || t.Series != nil && !stamp.After(t.Series.rank())
}

func (s Schedule) importAction(d *decider) error {
	t, im := &d.Timeline, s.Import
	scheduled := s.event()
	s.importItems(t, &scheduled)
	scheduled.DueAt = s.importedAt(t) // A debounce may have been moved past its max_wait.
	scheduled.NextAt = im.NextAt
	scheduled.SeriesID = im.SeriesID
	scheduled.OwnID = im.SeriesID == ""
	scheduled.Imported = &Imported{ExportedAt: im.ExportedAt, FirstIssuedAt: im.FirstIssuedAt, FirstDueAt: im.FirstDueAt}
	scheduled.Step, scheduled.Imported.NextStepAt = im.Step, im.NextStepAt
	if im.Stoppage != nil {
		scheduled.Imported.Stoppage = im.Stoppage
		scheduled.AskedAt, scheduled.DueAt = scheduled.DueAt, s.importedFireTime()
	}
	d.emit(scheduled)
	if d.broken != nil {
		return d.broken
	}
	made := t.find(s.ID)
	if im.Attempt > 0 && t.nullifier(made) == nil {
		// It has started, so a cancel is too late and start_within is met. A shutdown uses up no attempt.
		d.emit(Event{Type: action.TaskStarted, ActionID: s.ID, Attempt: im.Attempt})
		d.emit(Event{
			Type:     action.TaskDeferred,
			ActionID: s.ID,
			Attempt:  im.Attempt,
			Reason:   string(EndShutdown),
			NextAt:   later(im.NextAt, d.now),
		})
		d.answer(action.Scheduled, made)
		return t.checkRoom(0)
	}
	d.withdrawImported(made)
	if !isWaiting(made) {
		d.answer(action.Cancelled, made)
		return nil
	}
	err := d.applyOverrides(made)
	if im.Paused && isWaiting(made) && d.hasPassed(made.DueAt) {
		// Its series is not here yet to hold it back.
		d.emit(Event{Type: action.TaskMissed, ActionID: s.ID, Reason: reasonPaused})
	}
	return err
}

func (s Schedule) importSeries(d *decider) error {
	t, im := &d.Timeline, s.Import
	state := im.Imported
	if !im.NextDueAt.IsZero() {
		state.Made-- // That occurrence is made again below.
	}
	declared := s.declaration()
	declared.Recurrence, declared.Imported = new(s.When.recurrence), &state
	if err := declared.startCount(im.CountFrom, im.FirstIssuedAt); err != nil {
		return err
	}
	d.emit(declared)
	for _, skip := range im.Skips {
		if t.skips(skip) || t.comingSkips(d.now) >= maxSkips {
			continue
		}
		recorded := Event{Type: action.SkipRecorded, Stamp: Stamp{IssuedAt: im.ExportedAt}, DueAt: skip}
		if slices.ContainsFunc(im.Strays, skip.Equal) {
			recorded.Reason = reasonNoOccurrence
		}
		d.emit(recorded)
	}
	if !im.NextDueAt.IsZero() {
		d.makeOccurrence(im.NextDueAt)
		if next := t.nextOccurrence(); next != nil && t.skips(next.DueAt) {
			d.emitCancelled(next, t.SkippedAt, reasonSkipped)
		}
	}
	if im.Paused {
		d.emit(Event{Type: action.SeriesPaused, SeriesID: s.ID})
	}
	if !im.CancelledAt.IsZero() {
		d.emit(Event{Type: action.SeriesCancelled, SeriesID: s.ID, Stamp: Stamp{IssuedAt: im.CancelledAt}})
	}
	d.Outcome = action.Scheduled
	return cmp.Or(d.moveOn(), t.checkRoom(0))
}

// applyImported gives the action or series that an event has just made the state that came with it.
func (t *Timeline) applyImported(event *Event) {
	im := event.Imported
	if e := t.find(event.ActionID); e != nil {
		e.FirstIssuedAt, e.FirstDueAt = im.FirstIssuedAt, im.FirstDueAt
		e.NextAt, e.NextStepAt = later(e.NextAt, event.NextAt), im.NextStepAt
	} else {
		s := t.Series
		s.Redeclared = s.IssuedAt.After(im.FirstIssuedAt)
		s.FirstIssuedAt, s.Through, s.Made = im.FirstIssuedAt, im.Through, im.Made
		s.Fired, s.Taken = later(s.Fired, im.Fired), im.Taken
	}
	mark := importMark{
		ID:         hashText(cmp.Or(event.ActionID, event.SeriesID)),
		ExportedAt: im.ExportedAt,
		ArrivedAt:  event.At,
	}
	t.Imports = append(t.Imports[max(0, len(t.Imports)+1-maxImportMarks):], mark)
}

func (t *Timeline) importMarkOf(id string) *importMark {
	if len(t.Imports) == 0 {
		return nil
	}
	hash := hashText(id)
	i := slices.IndexFunc(t.Imports, func(m importMark) bool { return m.ID == hash })
	if i < 0 {
		return nil
	}
	return &t.Imports[i]
}

// exportedTogether reports whether two actions came from one export. They stood side by side then, so
// neither replaces the other now.
func (t *Timeline) exportedTogether(a, b *entry) bool {
	first, second := t.importMarkOf(a.ID), t.importMarkOf(b.ID)
	return first != nil && second != nil && first.ExportedAt.Equal(second.ExportedAt) && !a.askedAt().Equal(b.askedAt())
}

func (t *Timeline) forgetImports(horizon time.Time) {
	t.Imports = slices.DeleteFunc(t.Imports, func(m importMark) bool { return m.ArrivedAt.Before(horizon) })
	if len(t.Imports) == 0 {
		t.Imports = nil
	}
}
