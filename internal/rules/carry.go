package rules

import "time"

// Carry is the command that moves an action's payload or progress into a new record, so
// that the old one can be removed. With no ID it only writes the timeline again.
type Carry struct {
	ID string
	// Origin is the action's, which the timeline may not know.
	Origin uint64
	// Progress says that Data is the saved progress, and not the payload.
	Progress bool
	Data     []byte
}

func (Carry) validate(time.Time) error { return nil }

func (c Carry) decide(d *decider) error {
	switch e := d.Timeline.find(c.ID); {
	case e == nil:
	case c.Progress:
		e.ProgressSeq, d.Data = 0, c.Data
	default:
		e.PayloadSeq, e.Origin, d.Data = 0, c.Origin, c.Data
	}
	return nil
}
