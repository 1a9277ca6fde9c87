package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// Grant lets a worker deal with one hint. It must end in [Grant.Done], [Grant.Return] or [Grant.HandOver]. Any further ending does nothing.
type Grant struct {
	Hint hint.Hint
	lane *Lane
	// limits are those that the lane had when the grant came.
	limits Limits

	// The client's lock guards the rest.
	id, run uint64
	// answered is when the report was sent that the dispatcher last answered with this grant.
	answered                time.Duration
	placed, recalled, ended bool
}

// receive serves a new grant, or returns it. The client's lock is held.
func (l *Lane) receive(next given, run uint64) {
	c := l.client
	l.received = next.ID
	g := l.takeOver(next, run)
	if g == nil {
		g = &Grant{Hint: next.Hint, lane: l, limits: l.limits}
		if c.closed || !l.slots.Serve(g) {
			c.notes = append(c.notes, note{Type: noteReturned, Grant: next.ID})
			l.markChanged()
			return
		}
		if l.limits.KindInterval > 0 {
			l.unadmitted = append(l.unadmitted, g)
		}
	}
	g.id, g.run, g.answered, g.placed = next.ID, run, next.Answers, next.Placed
	c.grants[g.id] = g
}

// takeOver finds a grant of the same hint from an earlier dispatcher that still waits for the kind's rates.
// The new grant takes its place, as the two would otherwise use a turn each.
func (l *Lane) takeOver(next given, run uint64) *Grant {
	i := slices.IndexFunc(l.unadmitted, func(g *Grant) bool { return g.run != run && g.Hint == next.Hint })
	if i < 0 {
		return nil
	}
	g := l.unadmitted[i]
	delete(l.client.grants, g.id)
	if g.placed {
		l.client.notes = append(l.client.notes, note{Type: noteReturned, Grant: g.id})
	}
	l.markChanged()
	return g
}

// add puts a note about the grant in the next update. The client's lock is held.
func (g *Grant) add(what noteType, at int64) {
	l := g.lane
	l.unadmitted = slices.DeleteFunc(l.unadmitted, func(other *Grant) bool { return other == g })
	l.client.notes = append(l.client.notes, note{Type: what, Grant: g.id, At: at})
}

// Admitted says that the grant has had its turn under the kind's rates.
func (g *Grant) Admitted() {
	if g.limits.KindInterval > 0 {
		g.lane.tell(func() { g.add(noteAdmitted, 0) })
	}
}

// Started says that the action has been claimed, and that its handler starts now. That ends the grant unless it has a place.
// With a slow rate it first stores the tenant's next turn, which must outlast the dispatcher.
func (g *Grant) Started(ctx context.Context) error {
	l, c := g.lane, g.lane.client
	if interval := g.limits.TenantInterval; interval >= time.Second {
		now := c.clock.Now()
		if err := c.due.PutWait(ctx, l.queue, g.Hint.Tenant, now, now.Add(interval)); err != nil {
			return err
		}
	}
	l.tell(func() {
		g.add(noteStarted, c.clock.Now().UnixNano())
		if !g.placed {
			g.end(noteDone)
		}
	})
	return nil
}

// SetAside gives up the grant's turn and its place, while the worker still has its hint.
func (g *Grant) SetAside() { g.lane.tell(func() { g.add(noteSetAside, 0) }) }

// Done says that the hint has done its work, and that any handler has returned.
func (g *Grant) Done() { g.lane.tell(func() { g.end(noteDone) }) }

// Return gives the grant back.
func (g *Grant) Return() { g.lane.tell(func() { g.end(noteReturned) }) }

// HandOver says that the action now runs in a worker that pulls.
func (g *Grant) HandOver() { g.lane.tell(func() { g.end(noteHandedOver) }) }

// end is called with the client's lock held.
func (g *Grant) end(how noteType) {
	if g.ended {
		return
	}
	c := g.lane.client
	g.ended = true
	delete(c.grants, g.id)
	g.add(how, 0)
	if g.placed && how != noteHandedOver {
		c.ended = c.ended[max(len(c.ended)-maxPlaces+1, 0):]
		c.ended = append(c.ended, ending{note{Type: how, Grant: g.id}, time.Since(c.born)})
	}
}

// Place names the grant's place for [FreePlace]. It is 0 if it has none.
func (g *Grant) Place() uint64 {
	g.lane.client.mu.Lock()
	defer g.lane.client.mu.Unlock()
	if !g.placed {
		return 0
	}
	return g.id
}

// Recalled reports whether the grant's tenant has been made to wait since it was given.
func (g *Grant) Recalled() bool {
	g.lane.client.mu.Lock()
	defer g.lane.client.mu.Unlock()
	return g.recalled
}

// IsSure reports whether the dispatcher surely still counts the grant against the limits on concurrency, if there are any.
// After a stall it may have given the place to another. If there is a doubt, IsSure asks, and waits a little for the answer.
func (g *Grant) IsSure(ctx context.Context) bool {
	c := g.lane.client
	var patience <-chan time.Time
	for {
		c.mu.Lock()
		sure := !g.placed || time.Since(c.born)-g.answered < grantTrust
		confirmed := c.confirmed
		c.mu.Unlock()
		if sure {
			return true
		}
		if patience == nil {
			patience = time.After(heartbeatEvery)
			c.askForHeartbeat()
		}
		select {
		case <-confirmed:
		case <-patience:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// TellWait tells the dispatcher at once that a tenant is to wait, ahead of whatever this worker reports next.
func (l *Lane) TellWait(tenant hint.Tenant, until time.Time) {
	c := l.client
	l.tell(func() {
		c.notes = append(c.notes, note{Type: noteWait, Queue: l.queue, Tenant: tenant, At: until.UnixNano()})
		for _, g := range c.grants {
			g.recalled = g.recalled || g.lane == l && g.Hint.Tenant == tenant
		}
	})
}

// TellWait is [Lane.TellWait] for any process, and stays ahead of a [FreePlace] that follows.
func TellWait(stream due.Stream, queue string, tenant hint.Tenant, until time.Time) {
	publish(stream, report{Type: aside, Notes: []note{{Type: noteWait, Queue: queue, Tenant: tenant, At: until.UnixNano()}}})
}

// FreePlace ends a grant that was handed over. If this is lost, the dispatcher finds within seconds that the attempt has no lease.
func FreePlace(stream due.Stream, place uint64) {
	publish(stream, report{Type: aside, Notes: []note{{Type: noteDone, Grant: place}}})
}
