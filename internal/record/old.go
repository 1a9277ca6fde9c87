package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"
)

// oldDocument is the first line of a record of format 1 or 2.
type oldDocument struct {
	Format int `json:"v"`
	Document
	// Format 1 deleted old records one by one. It planned that for SweepAt, and marked with Sweeps where it had.
	SweepAt time.Time `json:"sweep_at"`
	Sweeps  bool      `json:"sweeps"`
}

// decodeJSON turns a record of format 1 or 2 into today's form. Such a record is a line of JSON, and then its data.
func decodeJSON(body []byte) (Document, []byte, error) {
	line, data, _ := bytes.Cut(body, []byte("\n"))
	var old oldDocument
	strict := json.NewDecoder(bytes.NewReader(line))
	strict.DisallowUnknownFields()
	err := strict.Decode(&old)
	if err != nil || strict.InputOffset() != int64(len(line)) || old.Format < 1 || old.Format > 2 {
		return Document{}, nil, ErrDamaged
	}

	d := old.Document
	// The deleted records may have left their bytes on disk.
	d.CutPast = d.CutPast || old.Sweeps
	// Format 1 never moved a payload, so its record is the one that scheduled the action.
	for i := range d.State.Entries {
		e := &d.State.Entries[i]
		e.Origin = cmp.Or(e.Origin, e.PayloadSeq)
	}
	return d, data, nil
}
