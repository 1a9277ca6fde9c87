// Package eventstore reads a namespace's log. Each command that was given is one
// [Record], and all records of one kind and key lie in one shard, in order.
//
// Get a [Store] from a scheduler, which need not be in Run. To build a read model
// or to subscribe to events, start with package projections.
package eventstore

import (
	"context"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
)

var (
	// ErrNotFound says that an action or its payload is not, or no longer, remembered.
	ErrNotFound = eventlog.ErrNotFound
	// ErrEncrypted says that a payload was encoded by a codec, and
	// that this process lacks the codec or the key to decode it.
	ErrEncrypted = coding.ErrEncrypted
	// ErrNewerFormat says that a record was written by a later release. It is left as it is.
	ErrNewerFormat = record.ErrNewerFormat
	// ErrAheadOfLog says that a reader has seen records which the log does not have: the log was
	// restored from a backup, or lost its end in a power cut. Read it again from the start.
	ErrAheadOfLog = eventlog.ErrAheadOfLog
)

// Store is the log of one namespace, for reading. It is safe for concurrent use.
// Its calls wait for a broker that is away, until their context ends.
type Store struct {
	logHandle //nolint:unused // eventlog.Of uses it, through an interface.
}

// logHandle is an alias, so that the embedded field is not exported.
type logHandle = eventlog.Handle //nolint:unused // eventlog.Of uses it, through an interface.

// Shards returns the number of log streams.
func (s *Store) Shards() int { return eventlog.Of(s).Shards() }

// Retention returns how long a settled action is remembered.
func (s *Store) Retention() time.Duration { return eventlog.Of(s).Retention() }

// Last returns a key's newest record. Its Seq is 0 if the key remembers nothing.
func (s *Store) Last(ctx context.Context, kind, key string) (Record, error) {
	last, err := eventlog.Of(s).Last(ctx, kind, key)
	return newRecord(ctx, last, eventlog.Of(s).Coder.Texts(kind, key)), err
}

// History returns a key's records, oldest first, up to the newest 10,000. One that is older
// than the retention has only the events of actions that are still remembered, and the Actions of the last.
func (s *Store) History(ctx context.Context, kind, key string) ([]Record, error) {
	stored, err := history.Records(ctx, eventlog.Of(s), kind, key)
	texts := eventlog.Of(s).Coder.Texts(kind, key)
	var records []Record
	for _, record := range stored {
		records = append(records, newRecord(ctx, record, texts))
	}
	return records, err
}

// Payload returns the payload of an action that the record remembers or schedules,
// byte for byte. It returns [ErrNotFound] once retention or an erase has removed it. With the id of the record's
// Series, it returns the payload that the series gives to its occurrences.
//
// The scheduler's codec decodes it. If that cannot be done, the error wraps [ErrEncrypted].
func (s *Store) Payload(ctx context.Context, record Record, actionID string) ([]byte, error) {
	return history.PlainPayload(ctx, eventlog.Of(s), eventlog.RecordOf(record), actionID)
}

// Output returns the JSON that an action's handler had left by the time of the record, or nil if it had left none.
// Its errors are those of [Store.Payload].
func (s *Store) Output(ctx context.Context, record Record, actionID string) ([]byte, error) {
	return history.Output(ctx, eventlog.Of(s), eventlog.RecordOf(record), actionID)
}

// Tail calls each for every record of a shard after the position, in order, and waits for
// more. It returns only when the context ends, each fails, or with [ErrAheadOfLog] or a [GapError].
// The zero position is the oldest record that the shard has, so no gap lies after it.
//
// It skips a record that is damaged, and the scheduler's health, log and metrics say so.
func (s *Store) Tail(ctx context.Context, shard int, after Position, each func(Record) error) error {
	err := history.Tail(ctx, eventlog.Of(s), shard, eventlog.Position(after), func(record eventlog.Record) error {
		decoded := newRecord(ctx, record, eventlog.Of(s).Coder.Texts(record.Timeline.Kind, record.Timeline.Key))
		if ctx.Err() != nil {
			return ctx.Err() // The codec may have been cut short.
		}
		return each(decoded)
	})
	return publicError(err)
}

// End returns the last sequence that a shard has given out; that record may have
// been removed since. It returns [ErrAheadOfLog] if seen is no place in this log. On a
// cluster it first keeps asking for 30 seconds, as a deposed leader may answer from an old copy.
func (s *Store) End(ctx context.Context, shard int, seen Position) (uint64, error) {
	return history.End(ctx, eventlog.Of(s), shard, eventlog.Position(seen))
}
