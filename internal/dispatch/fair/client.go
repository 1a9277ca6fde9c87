package fair

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/timers/hint"
)

// pausedEvery is how often a worker that takes no work looks whether it may again.
const pausedEvery = 100 * time.Millisecond

// Slots is the worker, as its client sees it.
type Slots interface {
	// Paused reports whether the kind is to start nothing.
	Paused(context.Context) bool
	Free() int
	// Serve takes a slot and deals with the grant in it, or reports that none is free. It must not block.
	Serve(Grant) bool
}

// Client is one worker's end of a kind's dispatcher. Every grant that it serves must end in [Client.Done] or [Client.Return].
type Client struct {
	queues Queues
	limits Limits
	slots  Slots
	born   time.Time
	bell   clock.Bell

	// mu is held while a report is sent, so that reports arrive in order and none counts a slot that a grant has just taken.
	mu sync.Mutex
	// next gathers the next report.
	next            report
	held            map[uint64]*heldGrant
	listDue, closed bool
	// ended has the latest ends of grants that took places. Each full report repeats them, since those that were
	// reported while no process was the dispatcher would otherwise keep their places until they lapse.
	ended []ending
	// heard is closed, and replaced, at each notice.
	heard chan struct{}
}

type heldGrant struct {
	tenant hint.Tenant
	// answered is when the report was sent that the dispatcher last answered with it.
	answered time.Duration
	recalled bool
}

type ending struct {
	id       uint64
	at       time.Duration
	returned bool
}

// NewClient returns a client that is not yet running.
func NewClient(queues Queues, limits Limits, slots Slots) *Client {
	return &Client{
		queues: queues, limits: limits, slots: slots, born: time.Now(), bell: clock.NewBell(),
		next: report{Worker: queues.JS.Conn().NewInbox()}, held: map[uint64]*heldGrant{}, closed: true, heard: make(chan struct{}),
	}
}

// Run takes grants until taking ends. It goes on reporting until they are over, or until reporting ends.
func (c *Client) Run(taking, reporting context.Context) error {
	c.mu.Lock()
	subject := c.next.Worker
	c.mu.Unlock()
	sub, err := c.queues.JS.Conn().Subscribe(subject, c.hear)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	defer context.AfterFunc(taking, c.bell.Ring)()
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		var lookAgain <-chan time.Time
		paused := c.slots.Paused(taking)
		if paused {
			lookAgain = time.After(pausedEvery)
		}
		c.mu.Lock()
		c.closed = taking.Err() != nil
		gone := c.closed && len(c.held) == 0
		c.next.Gone = gone
		c.send(paused, "")
		c.mu.Unlock()
		if gone {
			return nil
		}
		select {
		case <-c.bell:
		case <-lookAgain:
		case <-ticker.C:
			c.ReportAll()
		case <-reporting.Done():
			return nil
		}
	}
}

// send publishes what has been gathered. The lock is held.
func (c *Client) send(paused bool, reply string) {
	r := c.next
	if r.Sent = time.Since(c.born); !paused && !c.closed {
		r.Free = c.slots.Free()
	}
	if c.listDue {
		r.Held = slices.Collect(maps.Keys(c.held))
		c.ended = slices.DeleteFunc(c.ended, func(e ending) bool { return r.Sent-e.at > grantLapse })
		for _, e := range c.ended {
			r.addEnding(e)
		}
	}
	c.next, c.listDue = report{Worker: r.Worker, Received: r.Received}, false
	data, _ := json.Marshal(r)                                                                                // Numbers and strings cannot fail.
	_ = c.queues.JS.Conn().PublishMsg(&nats.Msg{Subject: c.queues.reportSubject(), Reply: reply, Data: data}) // If it is lost, its grants lapse and are given again.
}

func (c *Client) hear(msg *nats.Msg) {
	var n notice
	if json.Unmarshal(msg.Data, &n) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range n.Kept {
		if held := c.held[id]; held != nil {
			held.answered = max(held.answered, n.Answers)
		}
	}
	for _, g := range n.Grants {
		if c.next.Received = g.ID; !c.closed && c.slots.Serve(g) {
			c.held[g.ID] = &heldGrant{tenant: g.Hint.Tenant, answered: n.Answers}
		} else {
			c.next.Returned = append(c.next.Returned, g.ID)
			c.bell.Ring()
		}
	}
	for _, id := range n.Recalled {
		if held := c.held[id]; held != nil {
			held.recalled = true
		}
	}
	close(c.heard)
	c.heard = make(chan struct{})
}

func (c *Client) tell(add func(*report)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	add(&c.next)
	c.bell.Ring()
}

// Report tells the dispatcher how many slots are free.
func (c *Client) Report() { c.bell.Ring() }

// ReportAll also lists the grants that the worker holds.
func (c *Client) ReportAll() { c.tell(func(*report) { c.listDue = true }) }

// Admitted says that a grant has had its turn under the kind's rates.
func (c *Client) Admitted(g Grant) {
	if c.limits.KindInterval > 0 {
		c.tell(func(r *report) { r.Admitted = append(r.Admitted, g.ID) })
	}
}

// Started says that a grant's handler starts now. With a slow rate it first stores the tenant's next turn, which must outlast the dispatcher.
func (c *Client) Started(ctx context.Context, g Grant) error {
	if c.limits.TenantInterval == 0 {
		return nil
	}
	if c.limits.TenantInterval >= time.Second {
		if err := c.queues.Hold(ctx, g.Hint.Tenant, c.queues.Clock.Now().Add(c.limits.TenantInterval)); err != nil {
			return err
		}
	}
	c.tell(func(r *report) { r.Started = append(r.Started, start{g.ID, c.queues.Clock.Now().UnixNano()}) })
	return nil
}

// WillNotStart gives up a grant's turn, while the worker still holds its hint.
func (c *Client) WillNotStart(g Grant) {
	c.tell(func(r *report) { r.Started = append(r.Started, start{ID: g.ID}) })
}

// Done says that a grant's hint has done its work, and that its handler has returned.
func (c *Client) Done(g Grant) { c.end(ending{id: g.ID}) }

// Return gives a grant back.
func (c *Client) Return(g Grant) { c.end(ending{id: g.ID, returned: true}) }

// HandOver says that a grant's action now runs in a worker that pulls.
func (c *Client) HandOver(g Grant) {
	if !c.limits.CountsPlaces() {
		c.Done(g)
		return
	}
	c.tell(func(r *report) {
		delete(c.held, g.ID)
		r.HandedOver = append(r.HandedOver, g.ID)
	})
}

// Done frees the place of a grant that was handed over. If this is lost, the dispatcher finds within seconds that the attempt has no lease.
func (q Queues) Done(g Grant) { q.report(report{Done: []uint64{g.ID}}) }

// ReportHold tells the dispatcher of a hold at once. It would otherwise read it from DUE only after a [Queues.Done] that follows.
func (q Queues) ReportHold(tenant hint.Tenant, until time.Time) {
	q.report(report{Holds: []hold{{tenant, until.UnixNano()}}})
}

func (q Queues) report(r report) {
	data, _ := json.Marshal(r) // Numbers cannot fail.
	_ = q.JS.Conn().Publish(q.reportSubject(), data)
}

func (c *Client) end(e ending) {
	c.tell(func(r *report) {
		delete(c.held, e.id)
		if r.addEnding(e); c.limits.CountsPlaces() {
			e.at = time.Since(c.born)
			c.ended = append(c.ended[max(len(c.ended)-maxPlaces+1, 0):], e)
		}
	})
}

func (r *report) addEnding(e ending) {
	if e.returned {
		r.Returned = append(r.Returned, e.id)
	} else {
		r.Done = append(r.Done, e.id)
	}
}

// Hold keeps a tenant's actions from starting before a time, in every process.
func (c *Client) Hold(ctx context.Context, tenant hint.Tenant, until time.Time) error {
	c.tell(func(r *report) {
		r.Holds = append(r.Holds, hold{tenant, until.UnixNano()})
		for _, held := range c.held {
			held.recalled = held.recalled || held.tenant == tenant
		}
	})
	return c.queues.Hold(ctx, tenant, until)
}

// Recalled reports whether the grant's tenant has been held back since it was given.
func (c *Client) Recalled(g Grant) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held[g.ID]
	return held != nil && held.recalled
}

// HasPlace reports whether the dispatcher surely still counts the grant against the limits on concurrency.
// After a stall it may have given the place to another. If there is a doubt, HasPlace asks, and waits a little for the answer.
func (c *Client) HasPlace(ctx context.Context, g Grant) bool {
	if !c.limits.CountsPlaces() {
		return true
	}
	for patience := (<-chan time.Time)(nil); ; {
		c.mu.Lock()
		held := c.held[g.ID]
		sure, heard := held != nil && time.Since(c.born)-held.answered < grantTrust, c.heard
		c.mu.Unlock()
		if sure {
			return true
		}
		if patience == nil {
			patience = time.After(reportEvery)
			c.ReportAll()
		}
		select {
		case <-heard:
		case <-patience:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// Rest reports whether the dispatcher has nothing more for this worker before until. It also returns how many grants the worker holds.
func (c *Client) Rest(ctx context.Context, paused bool) (resting bool, until time.Time, held int, err error) {
	conn := c.queues.JS.Conn()
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return false, until, 0, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	c.mu.Lock()
	held, closed := len(c.held), c.closed
	c.send(paused, answers.Subject)
	c.mu.Unlock()
	msg, err := answers.NextMsg(reportEvery)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrTimeout) {
		return false, until, held, nil // No process is the dispatcher yet.
	}
	var answer restAnswer
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	if err != nil || closed || !answer.Resting || answer.Granted != held {
		return false, until, held, err
	}
	if answer.Until != 0 {
		until = time.Unix(0, answer.Until)
	}
	behind, err := c.queues.HasAfter(ctx, answer.Scanned)
	return (!behind || answer.Full) && (until.IsZero() || until.After(c.queues.Clock.Now())), until, held, err
}
