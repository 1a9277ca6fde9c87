package eventlog

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
)

// Address is where a timeline lies. Two addresses of one store are equal if they are of the same timeline.
type Address struct {
	*shard
	name string
}

// Shard returns the number of the timeline's shard.
func (at Address) Shard() int { return at.number }

// Name returns what tells the timeline from all others. See [Record.Name].
func (at Address) Name() string { return at.name }

// Subject returns the subject of the timeline's records.
func (at Address) Subject() string { return at.prefix + at.name }

// Locate returns the address of a key's timeline. It hashes the key, since a subject cannot hold arbitrary text.
func (s *Store) Locate(kind, key string) Address {
	sum := keySum(kind, key)
	shard := binary.BigEndian.Uint32(sum[28:]) % uint32(len(s.shards))
	return Address{shard: s.shards[shard], name: nameOf(kind, sum)}
}

// Named returns the address of a timeline that a hint or an index names.
func (s *Store) Named(shard int, name string) Address {
	return Address{shard: s.shards[shard], name: name}
}

// AddressOf returns the address of a record's timeline.
func (s *Store) AddressOf(r *Record) Address {
	if r.Timeline.Anonymous() {
		return Address{shard: s.shards[r.Shard], name: r.Name()}
	}
	return s.Locate(r.Timeline.Kind, r.Timeline.Key)
}

func keySum(kind, key string) [sha256.Size]byte { return sha256.Sum256([]byte(kind + "\x00" + key)) }

func nameOf(kind string, sum [sha256.Size]byte) string {
	return kind + "." + base64.RawURLEncoding.EncodeToString(sum[:16])
}
