package rules

import "time"

// Part is one of the things that a record holds for an action or a series.
type Part uint8

// The parts. A payload's record also has the history, unless [Pointers] names another for that.
const (
	PartPayload Part = iota
	PartProgress
	PartHistory
)

// Carry is the command that moves a part of an action or a series into a new record, so
// that the old one can be removed. With no ID it only writes the timeline again.
type Carry struct {
	ID   string
	Part Part
	Data []byte
}

func (Carry) validate(time.Time) error { return nil }

func (c Carry) decide(d *decider) error {
	t := &d.Timeline
	switch e, from := t.find(c.ID), t.Pointers(c.ID).Payload; {
	case from == 0:
	case c.Part == PartProgress:
		e.ProgressSeq, d.Data = 0, c.Data
	case c.Part == PartHistory:
		e.HistorySeq = 0
	case e != nil && !e.HistoryApart:
		e.PayloadSeq, d.Data = 0, c.Data
	default:
		// A series and its occurrences share one payload, and one copy serves them all.
		if d.Data = c.Data; e == nil {
			t.Series.PayloadSeq = 0
		}
		for sharer := range d.entries {
			if sharer.HistoryApart && sharer.PayloadSeq == from {
				sharer.PayloadSeq = 0
			}
		}
	}
	return nil
}
