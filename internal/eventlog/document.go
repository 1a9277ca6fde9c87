package eventlog

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// document is a record's first line. The data follows it unchanged, after a line feed.
// The JSON tags define it. The walks below repeat them for speed, and a test holds the two together.
type document struct {
	Format int `json:"v"`
	ledger
	At time.Time `json:"at"`
	// Events are stored without their time, which is At.
	Events []action.Event `json:"events,omitempty"`
	State  rules.Timeline `json:"state"`
}

func (d *document) write(data []byte) []byte {
	line := lines.Get().(*codec)
	defer lines.Put(line)
	line.text = line.text[:0]
	d.walk(line)
	return slices.Concat(line.text, []byte("\n"), data)
}

var lines = sync.Pool{New: func() any { return new(codec) }}

func (d *document) read(line []byte) error {
	c := codec{text: line, reading: true}
	if d.walk(&c); c.gaveUp || len(c.text) > 0 {
		var general document
		if err := unmarshalStrictly(line, &general); err != nil {
			return err
		}
		*d = general
	}
	for i := range d.Events {
		d.Events[i].At = d.At
	}
	return nil
}

// unmarshalStrictly refuses a field that is unknown here, since the next write would drop it.
func unmarshalStrictly(line []byte, d *document) error {
	if !json.Valid(line) { // A decoder would overlook what follows the first value.
		return ErrDamaged
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	return decoder.Decode(d)
}

func (d *document) walk(c *codec) {
	c.object(func() {
		number(c, "v", &d.Format, always)
		text(c, "op", &d.Op, always)
		number(c, "prev", &d.Prev, nonZero)
		number(c, "n", &d.Number, always)
		c.time("sweep_at", &d.SweepAt, nonZero)
		c.flag("sweeps", &d.Sweeps)
		number(c, "erased_through", &d.ErasedThrough, nonZero)
		c.time("overwrite_at", &d.OverwriteAt, nonZero)
		c.flag("cut_past", &d.CutPast)
		number(c, "floor", &d.Floor, nonZero)
		list(c, "past", &d.Past, func(i int) { walkPast(c, &d.Past[i]) })
		c.time("at", &d.At, always)
		list(c, "events", &d.Events, func(i int) { walkEvent(c, &d.Events[i]) })
		if c.field("state", true) {
			c.object(func() { walkTimeline(c, &d.State) })
		}
	})
}

func walkPast(c *codec, p *pastEvent) {
	number(c, "seq", &p.Seq, always)
	text(c, "op", &p.Op, nonZero)
	number(c, "n", &p.Number, nonZero)
	c.time("at", &p.At, nonZero)
	number(c, "index", &p.Index, nonZero)
	optional(c, "event", &p.Event, walkEvent)
}

func walkEvent(c *codec, e *action.Event) {
	text(c, "type", &e.Type, always)
	text(c, "action_id", &e.ActionID, nonZero)
	c.time("issued_at", &e.IssuedAt, nonZero)
	text(c, "reason", &e.Reason, nonZero)
	optional(c, "cancel", &e.Cancel, walkCancel)
	text(c, "outcome", &e.Outcome, nonZero)
	c.time("due_at", &e.DueAt, nonZero)
	text(c, "mode", &e.Mode, nonZero)
	number(c, "grace", &e.Grace, nonZero)
	number(c, "start_within", &e.StartWithin, nonZero)
	c.flag("unstamped", &e.Unstamped)
	text(c, "traceparent", &e.TraceParent, nonZero)
	text(c, "tracestate", &e.TraceState, nonZero)
	number(c, "attempt", &e.Attempt, nonZero)
	optional(c, "lease", &e.Lease, walkLease)
	c.flag("undo", &e.Undo)
	c.flag("saved", &e.Saved)
	c.flag("ends_undo", &e.EndsUndo)
	text(c, "error", &e.Error, nonZero)
	c.time("next_at", &e.NextAt, nonZero)
}

func walkTimeline(c *codec, t *rules.Timeline) {
	text(c, "kind", &t.Kind, always)
	text(c, "key", &t.Key, always)
	list(c, "actions", &t.Entries, func(i int) {
		e := &t.Entries[i]
		walkAction(c, &e.Action)
		number(c, "arrival", &e.Arrival, always)
		text(c, "mode", &e.Mode, nonZero)
		c.flag("unstamped", &e.Unstamped)
		c.time("rank", &e.Rank, nonZero)
		c.time("first_due_at", &e.FirstDueAt, nonZero)
		number(c, "grace", &e.Grace, nonZero)
		number(c, "start_within", &e.StartWithin, nonZero)
		number(c, "spent", &e.Spent, nonZero)
		optional(c, "lease", &e.Lease, walkLease)
		c.flag("stopping", &e.Stopping)
		c.flag("undo_asked", &e.UndoAsked)
		c.flag("undo_ended", &e.UndoEnded)
		number(c, "payload_seq", &e.PayloadSeq, nonZero)
		c.flag("has_progress", &e.HasProgress)
		number(c, "progress_seq", &e.ProgressSeq, nonZero)
		number(c, "origin", &e.Origin, nonZero)
	})
	list(c, "cancels", &t.Cancels, func(i int) { walkCancel(c, &t.Cancels[i]) })
	number(c, "arrivals", &t.Arrivals, nonZero)
	c.time("forgotten", &t.Forgotten, nonZero)
	c.time("erased_at", &t.ErasedAt, nonZero)
}

func walkAction(c *codec, a *action.Action) {
	text(c, "id", &a.ID, always)
	text(c, "kind", &a.Kind, nonZero)
	text(c, "key", &a.Key, nonZero)
	text(c, "state", &a.State, always)
	c.time("issued_at", &a.IssuedAt, always)
	c.time("due_at", &a.DueAt, always)
	c.time("next_at", &a.NextAt, nonZero)
	c.time("settled_at", &a.SettledAt, nonZero)
	number(c, "attempt", &a.Attempt, nonZero)
	text(c, "last_error", &a.LastError, nonZero)
	c.flag("undoable", &a.Undoable)
	c.time("snoozed_since", &a.SnoozedSince, nonZero)
	text(c, "snooze_cause", &a.SnoozeCause, nonZero)
}

func walkCancel(c *codec, r *action.RememberedCancel) {
	c.time("issued_at", &r.IssuedAt, always)
	c.time("arrived_at", &r.ArrivedAt, always)
	number(c, "arrival", &r.Arrival, always)
	c.flag("unstamped", &r.Unstamped)
	text(c, "id", &r.ID, nonZero)
	c.flag("force", &r.Force)
	c.flag("seal", &r.Seal)
	text(c, "reason", &r.Reason, nonZero)
}

func walkLease(c *codec, l *action.Lease) {
	text(c, "claim", &l.Claim, always)
	c.time("until", &l.Until, always)
	c.flag("last", &l.Last)
	number(c, "backoff", &l.Backoff, nonZero)
}
