package eventlog

import (
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Conn returns the connection to the broker.
func (s *Store) Conn() *nats.Conn { return s.conn }

// Timers returns the stream that has the notices of erases.
func (s *Store) Timers() jetstream.Stream { return s.timers }

// Stream returns a shard's stream, for those that read across timelines or delete records.
func (s *Store) Stream(shard int) jetstream.Stream { return s.shards[shard].log }

// Reconnects returns how often the connection has been made again.
func (s *Store) Reconnects() uint64 { return s.conn.Stats().Reconnects }

// InterruptedSince reports whether the connection has been down since it had this count of reconnects.
func (s *Store) InterruptedSince(reconnects uint64) bool {
	return !s.conn.IsConnected() || s.Reconnects() != reconnects
}
