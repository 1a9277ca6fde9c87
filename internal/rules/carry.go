package rules

import "time"

// Part is one of the things that a record holds for an action or a series.
type Part uint8

// The parts. A payload's record also has the history, unless [Pointers] names another for that.
const (
	PartPayload Part = iota
	PartProgress
	PartHistory
	PartOutput
	PartItems
)

// Carry is the command that moves a part of an action or a series into a new record, so
// that the old one can be removed. With no ID it only writes the timeline again.
type Carry struct {
	ID   string
	Part Part
	Data []byte
	// Items has the arrival numbers of the items of a digest whose payloads Data has, end to end.
	Items []int
}

func (Carry) validate(time.Time) error { return nil }

func (c Carry) decide(d *decider) error {
	t := &d.Timeline
	from := t.Pointers(c.ID).Payload
	if from == 0 {
		return nil // The key has no such action or series.
	}
	e := t.find(c.ID) // It is nil for the series.
	switch {
	case c.Part == PartProgress:
		e.ProgressSeq = 0
		d.Data = c.Data
	case c.Part == PartOutput:
		e.OutputSeq = 0
		d.Data = c.Data
	case c.Part == PartItems:
		e.carryItems(c.Items)
		d.Data = c.Data
	case c.Part == PartHistory:
		e.HistorySeq = 0
	case e != nil && !e.HistoryApart:
		e.PayloadSeq = 0
		d.Data = c.Data
	default:
		// A series and its occurrences share one payload, and one copy serves them all.
		d.Data = c.Data
		if e == nil {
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
