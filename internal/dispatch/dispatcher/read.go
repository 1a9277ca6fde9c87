package dispatcher

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// One follower brings the new messages of all queues, and never waits for any of them. A level that cannot take its
// message, because it has no worker or no room, falls behind. It later reads what it has missed by itself.

const (
	pageMessages = 1024
	pageBytes    = 1 << 20
	// hintBytes is about the size of a stored hint.
	hintBytes = 64
	// missingPatience is how long a message that must be there is asked for, since a replica that lags may answer.
	missingPatience = 2 * time.Second
	surveyPatience  = time.Minute
)

// errMissing ends the run, and is never taken for an empty queue.
var errMissing = errors.New("a message of DUE is missing")

// reader is how far a level has read DUE.
type reader struct {
	// next is the sequence from which its messages have not been added to the rotation, and last that of the newest which has arrived.
	next, last uint64
	// surveyed counts its messages from before the run that it has yet to read.
	surveyed uint64
	reading  bool
}

func (rd *reader) isBehind() bool { return rd.surveyed > 0 || rd.next <= rd.last }

// survey finds the queues that have a backlog. It reads the tenants' waits before any hint
// is granted, since in the stream they lie behind the hints that they hold back.
func (r *run) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	found, err := r.Survey(ctx)
	if err != nil {
		return err
	}
	r.surveyed, r.followed = found.End, found.End
	for of, messages := range found.Backlogs {
		r.queue(of.Queue).level(of.Priority).reader.surveyed = messages
	}
	if !found.HasWaits {
		return nil
	}
	if err := r.readWaits(ctx, r.Waits(), found.End); err != nil {
		return err
	}
	return r.readWaits(ctx, r.Busy(), found.End)
}

func (r *run) readWaits(ctx context.Context, filter due.Filter, end uint64) error {
	for from := uint64(1); from <= end; {
		waits, err := r.Read(ctx, due.Page{Filter: filter, From: from, Messages: pageMessages, Bytes: pageBytes})
		if err != nil || len(waits) == 0 {
			return err
		}
		for _, m := range waits {
			r.queue(m.Queue).takeWait(m, r.now())
			from = m.Seq + 1
		}
	}
	return nil
}

func (r *run) follow(ctx context.Context) error {
	return r.Follow(ctx, r.surveyed, func(m due.Message) error {
		select {
		case r.arrived <- m:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// arrive takes in the follower's next message.
func (r *run) arrive(ctx context.Context, m due.Message) {
	r.followed = m.Seq
	q := r.queue(m.Queue)
	r.stir(q)
	if m.IsWait {
		q.takeWait(m, r.now())
		return
	}
	l := q.level(m.Priority)
	wasBehind := l.reader.isBehind()
	l.reader.last = m.Seq
	switch {
	case wasBehind || m.Seq < l.reader.next:
	case len(q.seats) == 0 || l.full():
		l.reader.next = m.Seq
	default:
		r.add(ctx, l, m)
	}
}

func (r *run) add(ctx context.Context, l *level, m due.Message) {
	l.reader.next = m.Seq + 1
	l.purged.wanted = true
	l.add(m.Tenant, m.Seq, r.now(), func() []hint.Hint { return r.decode(ctx, l, m) })
}

// decode has the hints of a damaged message made again.
func (r *run) decode(ctx context.Context, l *level, m due.Message) []hint.Hint {
	hints, err := m.Hints(r.Shards)
	if err == nil {
		return hints
	}
	r.Namespace.Logger.WarnContext(ctx, "rebuilding timers from the log", "cause", "a message in DUE is damaged", "error", err)
	if err := r.Namespace.RebuildTimers(ctx); err != nil {
		l.purged.keep(m.Seq)
		r.fail(err)
	}
	return nil
}

// readMore starts the reads that a level needs.
func (r *run) readMore(ctx context.Context, l *level) {
	if len(l.queue.seats) == 0 {
		return
	}
	if l.reader.isBehind() && !l.reader.reading && l.halfEmpty() && r.mayRequest() {
		r.catchUp(ctx, l)
	}
	for len(l.toLoad) > 0 && r.mayRequest() {
		r.load(ctx, l, l.toLoad[0])
		l.toLoad = l.toLoad[1:]
	}
}

// catchUp reads the next of the messages that a level has missed.
func (r *run) catchUp(ctx context.Context, l *level) {
	l.reader.reading = true
	page := due.Page{Filter: r.OfQueue(l.queue.name, l.priority), From: l.reader.next, Messages: l.mostUnserved(), Bytes: pageBytes}
	inSurvey := l.reader.surveyed > 0
	r.request(ctx, func() (func(), error) {
		messages, err := r.readExpected(ctx, page)
		more := false
		if err == nil && inSurvey {
			more, err = r.hasSurveyedAfter(ctx, page.Filter, messages[len(messages)-1].Seq)
		}
		return func() {
			l.reader.reading = false
			r.addPage(ctx, l, messages, more)
			r.stir(l.queue)
		}, err
	})
}

// hasSurveyedAfter asks the leader whether any message from before the run follows seq. The survey's count cannot tell
// that by itself: a replica that lags may still have messages that were purged, and those would use up the count.
func (r *run) hasSurveyedAfter(ctx context.Context, filter due.Filter, seq uint64) (bool, error) {
	if seq >= r.surveyed {
		return false, nil
	}
	next, err := r.Read(ctx, due.Page{Filter: filter, From: seq + 1, Messages: 1})
	return len(next) > 0 && next[0].Seq <= r.surveyed, err
}

// addPage adds as many messages as there is room for. More says that surveyed ones follow them.
func (r *run) addPage(ctx context.Context, l *level, messages []due.Message, more bool) {
	for _, m := range messages {
		if l.full() {
			more = more || m.Seq <= r.surveyed
			break
		}
		r.add(ctx, l, m)
		if m.Seq >= r.surveyed {
			l.reader.surveyed = 0
		} else if l.reader.surveyed > 0 {
			l.reader.surveyed--
		}
	}
	if more {
		l.reader.surveyed = max(l.reader.surveyed, 1)
	}
}

// load refills a tenant's buffer.
func (r *run) load(ctx context.Context, l *level, t *tenant) {
	wanted := max(l.bufferSize()-len(t.buffer), 1)
	page := due.Page{Filter: r.OfTenant(l.queue.name, l.priority, t.id), From: t.next.seq, Messages: wanted, Bytes: wanted * hintBytes}
	if t.next.seq == t.last {
		page.Messages = 1
	}
	r.request(ctx, func() (func(), error) {
		messages, err := r.readExpected(ctx, page)
		return func() {
			for _, m := range messages {
				if !l.refill(t, m.Seq, func() []hint.Hint { return r.decode(ctx, l, m) }) {
					break
				}
			}
			l.loaded(t, r.now())
			r.stir(l.queue)
		}, err
	})
}

// readExpected reads a page that is known to have a message.
func (r *run) readExpected(ctx context.Context, page due.Page) ([]due.Message, error) {
	var backoff retry.Backoff
	for began := time.Now(); time.Since(began) < missingPatience; _ = backoff.Wait(ctx) {
		messages, err := r.Read(ctx, page)
		if err != nil || len(messages) > 0 {
			return messages, err
		}
	}
	return nil, errMissing
}
