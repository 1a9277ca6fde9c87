package eventlog

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/record"
)

// maxRawBytes bounds the documents that [Store.Raw] returns.
const maxRawBytes = 8 << 20

// RawRecord is a record as it is stored, for people to read.
type RawRecord struct {
	Shard int
	Seq   uint64
	// Document is JSON. DataBytes is the size of the payload or the progress beside it.
	Document  []byte
	DataBytes int
}

// Raw returns the newest of a timeline's stored records, oldest first, as far back as an erase or a cut.
func (s *Store) Raw(ctx context.Context, kind, key string) ([]RawRecord, error) {
	last, err := s.lastWhole(ctx, kind, key)
	if err == nil {
		// That read has left out what is past the retention.
		last, err = s.ReadAt(ctx, last, last.Seq)
	}
	if err != nil {
		return nil, err
	}
	var records []RawRecord
	total := 0
	err = s.walkBack(ctx, last, func(r Record) (more bool, err error) {
		document, err := r.document().Text()
		records = append(records, RawRecord{Shard: r.Shard, Seq: r.Seq, Document: document, DataBytes: len(r.data)})
		total += len(document)
		return total < maxRawBytes && len(records) < maxHistory, err
	})
	slices.Reverse(records)
	return records, err
}

func (r *Record) document() record.Document {
	return record.Document{Metadata: r.metadata, At: r.At, Events: r.Events, State: r.storedState()}
}
