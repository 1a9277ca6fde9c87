package sqltx

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/unless/unless/internal/command"
)

const (
	// stampedKeys is for how many keys, and how many labels, the last stamps are kept. One matters only until the clock has passed it.
	stampedKeys = 16384
	// maxStampLead is how far ahead of the clock the engine takes a stamp.
	maxStampLead = time.Minute
)

type address struct{ kind, key string }

// label is a tag or a tenant.
type label struct{ tag, tenant string }

func labelsOf(c *command.Command) (labels []label) {
	if c.Tenant != "" {
		labels = append(labels, label{tenant: c.Tenant})
	}
	for _, tag := range c.Tags.List() {
		labels = append(labels, label{tag: tag})
	}
	return labels
}

// labelStamps are the last stamps of a label's schedules, and of the rows that select by it.
type labelStamps struct{ scheduled, selected time.Time }

// stamper gives rising stamps to the commands whose order matters, even within one
// microsecond or when the clock steps back. Stamps are all the order that rows have on the broker.
type stamper struct {
	mu     sync.Mutex
	keys   *simplelru.LRU[address, time.Time]
	labels *simplelru.LRU[label, labelStamps]
	// An erase-all takes whole keys, and which ones is not known here. So it follows
	// newest, the last stamp that was made for any row, and all later schedules and skips follow erasedAll.
	newest, erasedAll time.Time
}

func newStamper() (*stamper, error) {
	keys, keysErr := simplelru.NewLRU[address, time.Time](stampedKeys, nil)
	labels, labelsErr := simplelru.NewLRU[label, labelStamps](stampedKeys, nil)
	return &stamper{keys: keys, labels: labels}, errors.Join(keysErr, labelsErr)
}

// stamp returns a command's stamp: the caller's own, or else the first from
// its IssuedAt, the time now, that is after those of all the rows that it must follow.
func (s *stamper) stamp(c *command.Command) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	stamp, labels := c.IssuedAt.UTC(), labelsOf(c)
	if !c.Stamped {
		for _, last := range s.predecessors(c, labels) {
			if next := last.Truncate(time.Microsecond).Add(time.Microsecond); next.Sub(c.IssuedAt) <= maxStampLead {
				stamp = later(stamp, next)
			}
		}
		s.newest = advanced(s.newest, stamp, false)
	}
	s.remember(c, labels, stamp)
	return stamp
}

func (s *stamper) predecessors(c *command.Command, labels []label) (stamps []time.Time) {
	ofKey, _ := s.keys.Get(address{c.Kind, c.Key})
	stamps = append(stamps, ofKey)
	for _, l := range labels {
		last, _ := s.labels.Get(l)
		stamps = append(stamps, last.selected)
		if c.Operation.SelectsMany() {
			stamps = append(stamps, last.scheduled)
		}
	}
	switch c.Operation {
	case command.EraseAll:
		stamps = append(stamps, s.newest)
	case command.Schedule, command.Skip:
		stamps = append(stamps, s.erasedAll)
	}
	return stamps
}

func (s *stamper) remember(c *command.Command, labels []label, stamp time.Time) {
	if !c.Operation.SelectsMany() {
		at := address{c.Kind, c.Key}
		if last, _ := s.keys.Get(at); !c.Stamped || stamp.After(last) {
			s.keys.Add(at, stamp)
		}
	}
	if c.Operation == command.EraseAll {
		s.erasedAll = stamp
	}
	for _, l := range labels {
		last, _ := s.labels.Get(l)
		if c.Operation.SelectsMany() {
			last.selected = advanced(last.selected, stamp, c.Stamped)
		} else {
			last.scheduled = advanced(last.scheduled, stamp, c.Stamped)
		}
		s.labels.Add(l, last)
	}
}

// advanced returns the later of two stamps. If the clock has stepped back too far for any stamp to follow the last, it starts afresh.
func advanced(last, stamp time.Time, callersOwn bool) time.Time {
	if !callersOwn && last.Sub(stamp) > maxStampLead {
		return stamp
	}
	return later(last, stamp)
}

// derivedID is the id of a schedule that has the caller's stamp and no id: a
// UUIDv7 with a hash for its random bits, so that writing it twice makes a duplicate.
func derivedID(c *command.Command) string {
	name := fmt.Appendf(nil, "%q %q %s %s %s", c.Kind, c.Key, c.IssuedAt.Format(time.RFC3339Nano), c.DueAt.Format(time.RFC3339Nano), c.Mode)
	name = append(name, c.When.Plan(c.IssuedAt)...)
	name = append(name, c.Item...)
	id := uuid.NewHash(sha256.New(), uuid.Nil, name, 7)
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(c.IssuedAt.UnixMilli()))[2:])
	return id.String()
}
