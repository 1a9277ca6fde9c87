package dispatcher

import (
	"cmp"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// level is the part of a queue that has one priority. It has its own subjects in DUE
// and reads them by itself, so a backlog of one priority hides nothing of another.
type level struct {
	queue    *queue
	priority action.Priority
	*rotation
	reader reader
	purged purged
	// lastGrant is the id of its newest grant.
	lastGrant uint64
}

// level returns the queue's level of a priority, which it makes if need be.
func (q *queue) level(priority action.Priority) *level {
	for _, l := range q.levels {
		if l.priority == priority {
			return l
		}
	}
	made := &level{queue: q, priority: priority, rotation: newRotation(q.room), reader: reader{next: 1}}
	made.limits = q.limits
	for _, other := range q.levels {
		made.join(other.rotation)
	}
	q.levels = append(q.levels, made)
	slices.SortFunc(q.levels, func(a, b *level) int { return cmp.Compare(b.priority, a.priority) })
	return made
}

// hasPriorities reports whether the queue has had a hint that is not normal.
func (q *queue) hasPriorities() bool { return len(q.levels) > 1 }

// wantsTurn reports whether the level can use a turn now, or may as soon as a read of DUE has ended.
// A lower priority waits for that read, or it would take every free slot meanwhile.
func (l *level) wantsTurn(now int64) bool {
	return l.hasTurn(now) || l.loading > 0 || l.reader.isBehind() && l.halfEmpty()
}

func (q *queue) isBehind() bool {
	return slices.ContainsFunc(q.levels, func(l *level) bool { return l.reader.isBehind() })
}

// hasBacklog reports whether a hint would be granted if a worker had room.
func (q *queue) hasBacklog(now int64) bool {
	return slices.ContainsFunc(q.levels, func(l *level) bool {
		return len(l.line) > 0 || l.served != nil && l.mayStart(l.served, now)
	})
}

// makeWait holds for all of a tenant's priorities, since its levels share its usage.
func (q *queue) makeWait(tenant hint.Tenant, until, now int64) {
	q.level(action.PriorityNormal).makeWait(tenant, until, now)
}

// takeWait follows a message that makes a tenant wait, or ends its wait.
func (q *queue) takeWait(m due.Message, now int64) {
	normal := q.level(action.PriorityNormal)
	switch {
	case !m.IsBusy:
		normal.awaitTurn(m.Tenant, m.Until(), now)
	case m.Until() != 0:
		normal.makeWait(m.Tenant, m.Until(), now)
	default:
		for _, l := range q.levels {
			l.endWait(m.Tenant, now)
		}
	}
}

// wake ends the tenants' waits that are over.
func (q *queue) wake(now int64) {
	for _, l := range q.levels {
		l.wake(now)
	}
}
