package dispatcher

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/due"
)

// Slots is a worker's part in one queue.
type Slots interface {
	// Free is how many more grants it can take now.
	Free() int
	// Serve takes a slot and deals with the grant in it, or reports that none is free. It must not block.
	Serve(*Grant) bool
}

// Client is one worker's end of the dispatcher.
type Client struct {
	due   due.Stream
	clock clock.Clock
	id    string
	born  time.Time
	bell  clock.Bell
	// near is set while the dispatcher runs in this process.
	near atomic.Pointer[run]

	// mu is held while a report is sent, so that reports arrive in order and none counts a slot that a grant has just taken.
	mu    sync.Mutex
	lanes map[string]*Lane
	// changed and notes gather the next update, and number is that of the last.
	changed                        []*Lane
	notes                          []note
	number                         uint64
	wholeDue, heartbeatDue, closed bool
	grants                         map[uint64]*Grant
	// ended has the latest ends of grants that had places. Each heartbeat repeats them, since those that were
	// reported while no process was the dispatcher would otherwise keep their places until they lapse.
	ended []ending
	// confirmed is closed, and replaced, whenever the dispatcher has answered a heartbeat.
	confirmed chan struct{}
}

type ending struct {
	note
	at time.Duration
}

// Lane is one queue that a client takes grants from.
type Lane struct {
	client *Client
	queue  string

	// The client's lock guards the rest.
	limits    Limits
	slots     Slots
	received  uint64
	isChanged bool
	// unadmitted has the grants that wait for the kind's rates.
	unadmitted []*Grant
	hadBacklog bool
}

// NewClient returns a client that is not yet running.
func NewClient(stream due.Stream, clk clock.Clock) *Client {
	return &Client{
		due: stream, clock: clk, id: nuid.Next(), born: time.Now(), bell: clock.NewBell(),
		lanes: map[string]*Lane{}, grants: map[uint64]*Grant{}, confirmed: make(chan struct{}),
		wholeDue: true, closed: true,
	}
}

// NewLane returns a lane that takes no grants until it is opened.
func (c *Client) NewLane(queue string, limits Limits, slots Slots) *Lane {
	return &Lane{client: c, queue: queue, limits: limits, slots: slots}
}

// Open begins to take grants, also while the client runs.
func (l *Lane) Open() {
	l.tell(func() { l.client.lanes[l.queue] = l })
}

// Reopen is [Lane.Open] with other limits and slots, for a lane that is open or closed.
// Once it has returned, the earlier slots are given no more grants.
func (l *Lane) Reopen(limits Limits, slots Slots) {
	l.tell(func() {
		l.limits, l.slots = limits, slots
		l.client.lanes[l.queue] = l
	})
}

// Close takes no more grants. Those that the lane has go on, and keep their places.
func (l *Lane) Close() {
	l.tell(func() {
		delete(l.client.lanes, l.queue)
		l.client.wholeDue = true
	})
}

// Changed tells the dispatcher how many slots are free.
func (l *Lane) Changed() { l.tell(func() {}) }

// tell adds to the next update, which then also has the lane's free slots.
func (l *Lane) tell(add func()) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	add()
	l.markChanged()
}

func (l *Lane) markChanged() {
	if !l.isChanged {
		l.isChanged = true
		l.client.changed = append(l.client.changed, l)
		l.client.bell.Ring()
	}
}

// Run takes grants until taking ends. It goes on reporting until they are over, or until reporting ends.
func (c *Client) Run(taking, reporting context.Context) error {
	ns := c.due.Namespace
	sub, err := c.due.JS.Conn().Subscribe(noticeSubject(ns, c.id), func(msg *nats.Msg) {
		var n notice
		if json.Unmarshal(msg.Data, &n) == nil {
			c.hear(n)
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	stopListening, err := ns.OnNudge(nudgeStarted, func([]byte) {
		c.hear(notice{Resend: true})
		c.askForHeartbeat()
	})
	if err != nil {
		return err
	}
	defer stopListening()
	defer context.AfterFunc(taking, c.bell.Ring)()
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for !c.report(taking.Err() != nil) {
		select {
		case <-c.bell:
		case <-ticker.C:
			c.askForHeartbeat()
		case <-reporting.Done():
			return nil
		}
	}
	return nil
}

func (c *Client) askForHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heartbeatDue = true
	c.bell.Ring()
}

// report sends whatever is due, and says whether that was the worker's last word.
func (c *Client) report(closed bool) (gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wholeDue = c.wholeDue || closed != c.closed
	c.closed = closed
	gone = closed && len(c.grants) == 0
	if c.heartbeatDue && gone {
		c.sendHeartbeat("")
	}
	c.sendUpdate(gone)
	if c.heartbeatDue && !gone {
		c.sendHeartbeat("")
	}
	return gone
}

// sendUpdate sends what has been gathered. The lock is held.
func (c *Client) sendUpdate(gone bool) {
	last := report{Type: update, Notes: c.notes, Gone: gone}
	if c.wholeDue {
		last.Type = wholeUpdate
		for _, l := range c.lanes {
			last.Offers = append(last.Offers, l.offer())
		}
	}
	for _, l := range c.changed {
		l.isChanged = false
		if !c.wholeDue && c.lanes[l.queue] == l {
			last.Offers = append(last.Offers, l.offer())
		}
	}
	c.changed, c.notes, c.wholeDue = c.changed[:0], nil, false
	if len(last.Offers)+len(last.Notes) == 0 && last.Type == update && !gone {
		return
	}
	for len(last.Notes) > notesPerReport {
		c.send(report{Type: update, Notes: last.Notes[:notesPerReport]})
		last.Notes = last.Notes[notesPerReport:]
	}
	c.send(last)
}

func (l *Lane) offer() offer {
	o := offer{Queue: l.queue, Limits: l.limits, Received: l.received}
	if !l.client.closed {
		o.Free = l.slots.Free()
	}
	return o
}

func (c *Client) send(r report) {
	c.number++
	r.Worker, r.Number, r.Sent = c.id, c.number, time.Since(c.born)
	if near := c.near.Load(); near != nil {
		near.receive(r)
		return
	}
	publish(c.due, r)
}

// sendHeartbeat lists the worker's grants. The lock is held.
func (c *Client) sendHeartbeat(replyTo string) {
	c.heartbeatDue = false
	beat := report{Type: heartbeat, Worker: c.id, Number: c.number, Sent: time.Since(c.born)}
	c.ended = slices.DeleteFunc(c.ended, func(e ending) bool { return beat.Sent-e.at > grantLapse })
	var notes []note
	for _, e := range c.ended {
		notes = append(notes, e.note)
	}
	for id := range c.grants {
		notes = append(notes, note{Type: noteKept, Grant: id})
	}
	for ; len(notes) > notesPerReport; notes = notes[notesPerReport:] {
		beat.Notes = notes[:notesPerReport]
		publish(c.due, beat)
	}
	beat.Notes, beat.replyTo = notes, replyTo
	publish(c.due, beat)
}

// publish ignores errors: if a report is lost, its grants lapse and are given again.
func publish(stream due.Stream, r report) {
	data, _ := json.Marshal(r) // Numbers and strings cannot fail.
	_ = stream.JS.Conn().PublishMsg(&nats.Msg{Subject: reportSubject(stream.Namespace), Reply: r.replyTo, Data: data})
}

func (c *Client) hear(n notice) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n.Resend {
		c.wholeDue = true
		c.bell.Ring()
	}
	for _, g := range n.Grants {
		if l := c.lanes[g.Hint.Queue()]; l != nil {
			l.receive(g, n.Run)
		} else {
			c.notes = append(c.notes, note{Type: noteReturned, Grant: g.ID})
			c.bell.Ring()
		}
	}
	for _, id := range n.Recalled {
		if g := c.grants[id]; g != nil {
			g.recalled = true
		}
	}
	for _, id := range n.Kept {
		if g := c.grants[id]; g != nil {
			g.answered = max(g.answered, n.Answers)
		}
	}
	if len(n.Kept) > 0 {
		close(c.confirmed)
		c.confirmed = make(chan struct{})
	}
}

// Rest reports whether the dispatcher has nothing more for this worker before until.
func (c *Client) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	conn := c.due.JS.Conn()
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return false, until, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	c.mu.Lock()
	var granted uint64
	for id := range c.grants {
		granted += id
	}
	closed := c.closed
	if !closed {
		c.wholeDue = true // A slot may be free whose lane has yet to say so.
		c.sendUpdate(false)
		c.sendHeartbeat(answers.Subject)
	}
	c.mu.Unlock()
	if closed {
		return false, until, nil
	}
	msg, err := answers.NextMsg(heartbeatEvery)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrTimeout) {
		return false, until, nil // No process is the dispatcher yet.
	}
	var answer restAnswer
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	if err != nil || !answer.Resting || answer.Granted != granted {
		return false, until, err
	}
	c.noteBacklog(answer.Backlog)
	if answer.Until != 0 {
		until = time.Unix(0, answer.Until)
	}
	behind, err := c.due.HasAfter(ctx, answer.Followed)
	return !behind && err == nil && (until.IsZero() || until.After(c.clock.Now())), until, err
}

func (c *Client) noteBacklog(queues []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, l := range c.lanes {
		l.hadBacklog = slices.Contains(queues, name)
	}
}

// HadBacklog reports whether hints were waiting for room when [Client.Rest] last found the dispatcher at rest.
func (l *Lane) HadBacklog() bool {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	return l.hadBacklog
}
