package subscriptions

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/wire"
)

// The process that holds a shard leaves notes beside the group's place, so that every process can say what is wrong.
// A note has no key or other text of a user, since an erase would not reach it.

// failureNote names a shard's oldest failing event. No one removes it: it ends when the group's place passes Seq.
type failureNote struct {
	Seq uint64 `json:"seq"`
	wire.FailingEvent
}

// gapNote says when a gap was last found.
type gapNote struct {
	At time.Time `json:"at"`
}

func (s *subscription) failureKey(shard int) string {
	return "failure." + groupPrefix + s.name + "." + strconv.Itoa(shard)
}

func (s *subscription) gapKey() string { return "gap." + groupPrefix + s.name }

func (s *subscription) noteFailure(ctx context.Context, record eventstore.Record, event wire.FailingEvent) {
	brief, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	err := s.saveNote(brief, s.failureKey(record.Shard), failureNote{Seq: record.Seq, FailingEvent: event})
	if err != nil && ctx.Err() == nil {
		s.logger.WarnContext(ctx, "the stats will lack a failing event", "error", err)
	}
}

// noteGap fails if the note cannot be saved, so that the group never passes a gap of which no one is told.
func (s *subscription) noteGap(ctx context.Context, gap *history.GapError) error {
	s.logger.ErrorContext(ctx, "the subscription may have missed events", "cause", gap)
	return s.saveNote(ctx, s.gapKey(), gapNote{At: s.log.Now().UTC()})
}

func (s *subscription) saveNote(ctx context.Context, key string, note any) error {
	value, err := json.Marshal(note)
	if err != nil {
		return err
	}
	bucket, _, err := s.log.Namespace().Groups(ctx)
	if err != nil {
		return err
	}
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := bucket.Put(ctx, key, value)
		return err
	})
}

// loadNote leaves the note as it is if there is none.
func (s *subscription) loadNote(ctx context.Context, key string, note any) error {
	bucket, _, err := s.log.Namespace().Groups(ctx)
	if err != nil {
		return err
	}
	return retry.Do(ctx, func(ctx context.Context) error {
		value, _, err := kv.Load(ctx, bucket, key)
		if err != nil || len(value) == 0 {
			return err
		}
		return json.Unmarshal(value, note)
	})
}

// failures has the records whose last try in this process failed. The group's window bounds them.
type failures struct {
	mu      sync.Mutex
	records map[recordPlace]bool
}

type recordPlace struct {
	shard int
	seq   uint64
}

// add reports whether the record is the oldest failing one of its shard.
func (f *failures) add(shard int, seq uint64) (oldest bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.records == nil {
		f.records = map[recordPlace]bool{}
	}
	f.records[recordPlace{shard, seq}] = true
	for other := range f.records {
		if other.shard == shard && other.seq < seq {
			return false
		}
	}
	return true
}

func (f *failures) remove(shard int, seq uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.records, recordPlace{shard, seq})
}
