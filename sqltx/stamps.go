package sqltx

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/unless/unless/internal/command"
)

const (
	// stampedKeys is how many keys' last stamps are kept. One matters only until the clock has passed it.
	stampedKeys = 16384
	// maxStampLead is how far ahead of the clock the engine takes a stamp.
	maxStampLead = time.Minute
)

type address struct{ kind, key string }

// stamper gives a key's commands rising stamps, even within one microsecond or
// when the clock steps back. Stamps are all the order that rows have on the broker.
type stamper struct {
	mu   sync.Mutex
	last *simplelru.LRU[address, time.Time]
}

func newStamper() (*stamper, error) {
	last, err := simplelru.NewLRU[address, time.Time](stampedKeys, nil)
	return &stamper{last: last}, err
}

// stamp returns a command's stamp: the caller's own, or else the first from
// issuedAt, the time now, that is after all that the key has had.
func (s *stamper) stamp(at address, issuedAt time.Time, unstamped bool) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last, _ := s.last.Get(at)
	if next := last.Truncate(time.Microsecond).Add(time.Microsecond); unstamped && next.After(issuedAt) && next.Sub(issuedAt) <= maxStampLead {
		issuedAt = next
	}
	if unstamped || issuedAt.After(last) {
		s.last.Add(at, issuedAt.UTC())
	}
	return issuedAt.UTC()
}

// derivedID is the id of a schedule that has the caller's stamp and no id: a
// UUIDv7 with a hash for its random bits, so that writing it twice makes a duplicate.
func derivedID(c *command.Command) string {
	name := fmt.Appendf(nil, "%q %q %s %s %s", c.Kind, c.Key, c.IssuedAt.Format(time.RFC3339Nano), c.DueAt.Format(time.RFC3339Nano), c.Mode)
	id := uuid.NewHash(sha256.New(), uuid.Nil, name, 7)
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(c.IssuedAt.UnixMilli()))[2:])
	return id.String()
}
