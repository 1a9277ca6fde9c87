package history

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/eventlog"
)

// maxRawBytes bounds the documents that [Raw] returns.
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
func Raw(ctx context.Context, log *eventlog.Store, kind, key string) ([]RawRecord, error) {
	last, err := log.LastWhole(ctx, kind, key)
	if err == nil {
		// That read has left out what is past the retention.
		last, err = log.ReadAt(ctx, last, last.Seq)
	}
	if err != nil {
		return nil, err
	}
	var records []RawRecord
	total := 0
	err = walkBack(ctx, log, last, func(r eventlog.Record) (more bool, err error) {
		document, err := r.Document().Text()
		records = append(records, RawRecord{Shard: r.Shard, Seq: r.Seq, Document: document, DataBytes: len(r.Data)})
		total += len(document)
		return total < maxRawBytes && len(records) < maxHistory, err
	})
	slices.Reverse(records)
	return records, err
}
