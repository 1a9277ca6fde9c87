package rules

import "cmp"

// A timeline holds no payloads, progress or outputs, only the sequences of the records that do.
// The rules move these pointers, but never read a record.
// The sequence 0 means the record that is being decided, until [Timeline.Place] gives it its number.

// Place tells a timeline that was just decided or decoded the sequence of the record that holds it.
func (t *Timeline) Place(seq uint64) {
	for i := range t.Entries {
		e := &t.Entries[i]
		if e.PayloadSeq == 0 {
			e.PayloadSeq = seq
			e.Origin = cmp.Or(e.Origin, seq)
		}
		e.placeItems(seq)
		if e.HasProgress && e.ProgressSeq == 0 {
			e.ProgressSeq = seq
		}
		if e.HasOutput && e.OutputSeq == 0 {
			e.OutputSeq = seq
		}
		if e.StampSeq == 0 && e.labelled() {
			e.StampSeq = seq
		}
		if e.HistoryApart && e.HistorySeq == 0 {
			e.HistorySeq = seq
			e.Origin = cmp.Or(e.Origin, seq)
		}
	}
	if s := t.Series; s != nil && s.PayloadSeq == 0 {
		s.PayloadSeq = seq
		s.Origin = cmp.Or(s.Origin, seq)
	}
	if s := t.Series; s != nil && s.StampSeq == 0 && s.labelled() {
		s.StampSeq = seq
	}
}

// Pointers says which records hold an action's bytes and the start of its history, and which scheduled it.
// Zero means none, or not known.
type Pointers struct {
	Payload, Progress, Output, History, Origin uint64
	// HistoryApart says that the payload is carried without the history.
	HistoryApart bool
}

// Pointers returns those of a remembered action or series, or else the zero value.
func (t Timeline) Pointers(id string) Pointers {
	if e := t.find(id); e != nil {
		return Pointers{
			Payload:      e.PayloadSeq,
			Progress:     e.ProgressSeq,
			Output:       e.OutputSeq,
			History:      cmp.Or(e.HistorySeq, e.PayloadSeq),
			Origin:       e.Origin,
			HistoryApart: e.HistoryApart,
		}
	}
	if s := t.Series; s != nil && s.ID == id {
		return Pointers{Payload: s.PayloadSeq, History: s.PayloadSeq, Origin: s.Origin}
	}
	return Pointers{}
}

// IDs lists all that has [Pointers]: the series first, and then the actions.
func (t Timeline) IDs() []string {
	ids := make([]string, 0, len(t.Entries)+1)
	if t.Series != nil {
		ids = append(ids, t.Series.ID)
	}
	for i := range t.Entries {
		ids = append(ids, t.Entries[i].ID)
	}
	return ids
}

// replacePayload points the action at the record that is being decided. Its history still begins where its payload was.
func (e *entry) replacePayload(encoded bool) {
	if !e.HistoryApart {
		e.HistoryApart = true
		e.HistorySeq = e.PayloadSeq
		e.Origin = cmp.Or(e.Origin, e.PayloadSeq)
	}
	e.PayloadSeq, e.Encoded = 0, encoded
}
