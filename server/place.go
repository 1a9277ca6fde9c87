package server

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/input"
)

// place is how far a stream has come in one shard.
type place struct {
	eventstore.Position
	// partly, if not 0, counts the events that were sent of the record at Seq, which has more.
	partly int
}

// places is an event's id: a place for each shard.
type places []place

var placeSyntax = regexp.MustCompile(`^(\d{1,19})-([0-9A-Za-z]{0,64})-(\d{1,6})(?:-((?:(?:\d{1,19}~\d{1,19}~){1,8}\d{1,19})?(?:_\d{1,19}_\d{1,19})?))?$`)

func (p places) String() string {
	parts := make([]string, len(p))
	for i, at := range p {
		parts[i] = fmt.Sprintf("%d-%s-%d", at.Seq, at.Op, at.partly)
		if at.Unread != "" {
			parts[i] += "-" + at.Unread
		}
	}
	return strings.Join(parts, ".")
}

func parsePlaces(field, id string, shards int) (places, error) {
	refusal := input.Refuse(field, "is not the id of an event of this server; leave it out to begin now, or give \"start\"")
	if strings.Count(id, ".") != shards-1 {
		return nil, refusal
	}
	var parsed places
	for part := range strings.SplitSeq(id, ".") {
		match := placeSyntax.FindStringSubmatch(part)
		if match == nil {
			return nil, refusal
		}
		// The syntax leaves no room for either to fail.
		seq, _ := strconv.ParseUint(match[1], 10, 64)
		partly, _ := strconv.Atoi(match[3])
		if seq == 0 && partly > 0 {
			return nil, refusal
		}
		parsed = append(parsed, place{Position: eventstore.Position{Seq: seq, Op: match[2], Unread: match[4]}, partly: partly})
	}
	return parsed, nil
}

// resume returns the position to read after, which is before a record that was sent in part.
func (p place) resume() eventstore.Position {
	if p.partly > 0 {
		return eventstore.Position{Seq: p.Seq - 1, Unread: p.Unread}
	}
	return p.Position
}
