// Package eventlog keeps timelines in JetStream. A timeline is one subject of one of
// a namespace's log streams, a command is one record, and every write is a
// compare-and-set on the subject's last sequence. Package eventstore is its public face.
//
// The store appends, reads, caches, and keeps each shard's floor. Whatever else writes to a timeline does so through
// [Store.Update].
package eventlog

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/keylock"
	"github.com/unless/unless/internal/loss"
)

// readsAtOnce bounds what one process asks of a replicated shard.
const readsAtOnce = 48

// Store is the log of one namespace. It is safe for concurrent use.
type Store struct {
	// Coder is the user's codec. It is set before the store is used. The log itself stores the bytes that it is given.
	Coder coding.Coder
	// Room is set before the store is written to.
	Room Room

	ns     *broker.Namespace
	js     jetstream.JetStream
	conn   *nats.Conn
	timers jetstream.Stream
	clock  clock.Clock
	shards []*shard
	yields *yields
	losses *loss.Detector
}

type shard struct {
	number int
	log    jetstream.Stream
	prefix string
	writer *writer
	cache  *cache
	// locks only saves this process's commands from racing each other. The broker's condition is what decides.
	locks keylock.Locks
	// hasUnreadable says that this process has met a record here that it cannot read.
	hasUnreadable atomic.Bool
	// reads is nil unless the shard may be replicated.
	reads *semaphore.Weighted
	// failing says why writes fail, until one succeeds.
	failing atomic.Pointer[error]
	// floor is the last one read.
	floor atomic.Pointer[knownFloor]
}

// Handles is what a store uses on the broker. TIMERS has the notices of erases.
type Handles struct {
	JS     jetstream.JetStream
	Logs   []jetstream.Stream
	Timers jetstream.Stream
}

// New returns the log of an open namespace.
func New(ns *broker.Namespace, h Handles, clk clock.Clock, losses *loss.Detector) (*Store, error) {
	s := &Store{
		ns: ns, js: h.JS, conn: h.JS.Conn(), timers: h.Timers, clock: clk, losses: losses,
		yields: &yields{byName: map[string]yield{}},
	}
	stop, err := ns.OnNudge(nudgeYield, s.yields.hear)
	if err != nil {
		return nil, err
	}
	// A store needs no Close: all it holds on the connection is this subscription.
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
	for number, log := range h.Logs {
		s.shards = append(s.shards, &shard{
			number: number, log: log, prefix: ns.LogPrefix(number), writer: newWriter(s.conn, log),
			cache: newCache(cacheBytes / len(h.Logs)),
		})
		if ns.ReadsFromLeader() {
			s.shards[number].reads = semaphore.NewWeighted(readsAtOnce)
		}
	}
	return s, nil
}

// Namespace returns the namespace.
func (s *Store) Namespace() *broker.Namespace { return s.ns }

// Losses returns what holds a shard whose log has lost records.
func (s *Store) Losses() *loss.Detector { return s.losses }

// Shards returns the number of log streams. Records are ordered within a shard.
func (s *Store) Shards() int { return len(s.shards) }

// Retention returns how long a settled action is remembered.
func (s *Store) Retention() time.Duration { return s.ns.Retention() }

// Horizon returns the time before which what has settled is forgotten.
func (s *Store) Horizon() time.Time { return s.ns.Horizon(s.clock.Now()) }

// Now returns the time by the clock that decides.
func (s *Store) Now() time.Time { return s.clock.Now() }

// Clock returns the clock that [Store.Now] reads.
func (s *Store) Clock() clock.Clock { return s.clock }
