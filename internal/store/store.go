// Package store keeps timelines in JetStream. A timeline is one subject of one of
// a namespace's log streams, a command is one record, and every write is a
// compare-and-set on the subject's last sequence. Package eventstore is its public face.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"runtime"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/space"
)

// Store is the log of one namespace. It is safe for concurrent use.
type Store struct {
	space  *space.Space
	clock  clock.Clock
	shards []*shard
}

type shard struct {
	number int
	prefix string
	writer *writer
	cache  *cache
	locks  keyLocks
}

// address is where a timeline lies.
type address struct {
	*shard
	name string
}

func (a address) subject() string { return a.prefix + a.name }

// New returns the log of an open namespace.
func New(sp *space.Space, clk clock.Clock) (*Store, error) {
	s := &Store{space: sp, clock: clk}
	for number, log := range sp.Logs {
		w, err := newWriter(sp.Conn, log.CachedInfo().Config)
		if err != nil {
			return nil, err
		}
		// A store needs no Close: all it holds on the connection is a reply subscription.
		runtime.AddCleanup(s, (*writer).close, w)
		s.shards = append(s.shards, &shard{
			number: number, prefix: sp.LogPrefix(number), writer: w, cache: newCache(cacheBytes / len(sp.Logs)),
		})
	}
	return s, nil
}

// Space returns the namespace.
func (s *Store) Space() *space.Space { return s.space }

// Shards returns the number of log streams. Records are ordered within a shard.
func (s *Store) Shards() int { return len(s.shards) }

// Retention returns how long a settled action is remembered.
func (s *Store) Retention() time.Duration { return s.space.Retention() }

// Now returns the time by the clock that decides.
func (s *Store) Now() time.Time { return s.clock.Now() }

// locate hashes the key, since a subject cannot hold arbitrary text.
func (s *Store) locate(kind, key string) address {
	sum := sha256.Sum256(append(append(append(make([]byte, 0, 128), kind...), 0), key...))
	return address{
		shard: s.shards[binary.BigEndian.Uint32(sum[28:])%uint32(len(s.shards))],
		name:  kind + "." + base64.RawURLEncoding.EncodeToString(sum[:16]),
	}
}

// Execute decides a command on its timeline and appends the result. It writes
// even if nothing changes, since only an acknowledged write proves that the
// state it decided on was current. Conflicts are retried until the context ends.
//
// If the rules refuse the command, the record is the one that they refused it on.
func (s *Store) Execute(ctx context.Context, kind, key string, command rules.Command) (Record, rules.Decision, error) {
	return s.ExecuteAfter(ctx, Record{Timeline: rules.Timeline{Kind: kind, Key: key}}, command)
}

// ExecuteAfter is [Store.Execute] on the timeline of a record that the caller
// holds. It saves a read if that is still the last record.
func (s *Store) ExecuteAfter(ctx context.Context, known Record, command rules.Command) (Record, rules.Decision, error) {
	kind, key := known.Timeline.Kind, known.Timeline.Key
	if err := rules.Validate(kind, key, command, s.clock.Now()); err != nil {
		return Record{}, rules.Decision{}, err
	}
	at := s.locate(kind, key)
	if err := at.locks.lock(ctx, at.name); err != nil {
		return Record{}, rules.Decision{}, retry.GaveUp(ctx, nil)
	}
	defer at.locks.unlock(at.name)

	// A guess is safe to try: the write fails if it is wrong. Most schedules are for new keys.
	last, guessed := at.recall(known.Seq + 1)
	if !guessed {
		_, scheduling := command.(rules.Schedule)
		known.Shard = at.number
		last, guessed = known, known.Seq != 0 || scheduling
	}
	for backoff := (retry.Backoff{}); ; guessed = false {
		if !guessed {
			var err error
			if last, err = s.readKey(ctx, at, kind, key, last.Seq); err != nil {
				return Record{}, rules.Decision{}, err
			}
		}
		now := s.clock.Now().Truncate(time.Microsecond)
		decision, err := rules.Decide(last.Timeline, command, now, s.Retention())
		if err != nil {
			if guessed {
				continue
			}
			return last, rules.Decision{}, err
		}
		record := last.next(command, decision, now, s.Retention())
		switch err := s.append(ctx, at, &record); {
		case err == nil:
			return record, decision, s.sweep(ctx, at, record)
		case !errors.Is(err, errLostRace):
			at.cache.drop(at.name)
			return Record{}, rules.Decision{}, err
		case !guessed && backoff.Wait(ctx) != nil:
			return Record{}, rules.Decision{}, retry.GaveUp(ctx, err)
		}
	}
}
