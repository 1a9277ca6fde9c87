package sqltx

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/command"
)

const (
	// A row that failed waits for a time that doubles between these.
	shortestRetry = time.Second
	longestRetry  = 30 * time.Second
	// settleTimeout is for writing down what happened to a batch, which goes on after the context has ended.
	settleTimeout = 10 * time.Second
)

// RelayResult counts what one [Outbox.Relay] did.
type RelayResult struct {
	// Sent rows were answered by the broker, and are deleted.
	Sent int
	// TooLate is how many of those were cancels or skips whose outcome was too_late.
	TooLate int
	// Failed rows will be tried again.
	Failed int
	// Parked rows can never be sent. They stay until they are discarded.
	Parked int
	// Dropped rows were written before their key was erased. They are deleted, and scheduled nothing.
	Dropped int
}

// Run relays until the context ends, and then returns nil. It logs and waits out
// a broker or a database that is away. It returns an error only if the broker's
// connection was closed for good.
//
// Any number of processes may run it. They take no locks, so none waits for one
// that has died, and a row that several of them send takes effect once.
func (o *Outbox[Tx]) Run(ctx context.Context) error {
	for {
		_, err := o.Relay(ctx)
		wait, bell := o.config.PollInterval, o.bell
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, nats.ErrConnectionClosed):
			return err
		case err != nil:
			o.config.Logger.WarnContext(ctx, "the outbox could not be relayed", "error", err)
			// Cancels may be waiting, so this backs off no further.
			wait, bell = shortestRetry, nil
		}
		select {
		case <-time.After(wait):
		case <-bell:
		case <-ctx.Done():
			return nil
		}
	}
}

// Wake makes this outbox's Run look for rows now. Call it after a commit, to save
// the rest of a poll interval. It never blocks.
func (o *Outbox[Tx]) Wake() { o.bell.Ring() }

// Sync is [Outbox.Relay] without the counts. It lets a test pass the outbox to schedulertest.Env.WaitFor.
func (o *Outbox[Tx]) Sync(ctx context.Context) error {
	_, err := o.Relay(ctx)
	return err
}

// Relay sends the rows that are committed by now, once, and deletes those that
// the broker answered. A key's rows go in the order in which they were written,
// and a cancel-all or an erase-all goes before them.
//
// A row that fails is no error: it is logged, counted and listed by [Outbox.Problems]. It holds up
// no other, except that an erase holds up its own key, and a cancel-all or an erase-all the
// schedules that it matches. An error says that the database or the broker is away.
func (o *Outbox[Tx]) Relay(ctx context.Context) (result RelayResult, err error) {
	last, err := o.lastSeq(ctx)
	if err != nil {
		return result, err
	}
	p := pass{last: last}
	err = o.relay(ctx, &p)
	return p.result, err
}

// pass is one walk through the table. It begins at the first row, since a transaction
// may commit after one with higher numbers, and ends at last, however many rows follow.
type pass struct {
	after, last int64
	// openOnly leaves out the rows that were refused before, even if it is time to try them again.
	openOnly bool
	left     unfinished
	// silence is why some row got no answer.
	silence error
	result  RelayResult
}

func (o *Outbox[Tx]) relay(ctx context.Context, p *pass) error {
	for p.after < p.last {
		if err := o.relayBatch(ctx, p); err != nil {
			return err
		}
	}
	return p.left.problem
}

// relayBatch takes turns with the other passes of this outbox. They share a backlog in this way,
// and a start waits for only one batch of a long pass over refused rows.
func (o *Outbox[Tx]) relayBatch(ctx context.Context, p *pass) error {
	select {
	case o.sending <- struct{}{}:
		defer func() { <-o.sending }()
	case <-ctx.Done():
		return describe("relay", ctx.Err())
	}
	rows, err := o.nextBatch(ctx, p)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		p.after = p.last
		return nil
	}
	if err := o.dropErased(ctx, rows, &p.result); err != nil {
		return err
	}
	p.after = rows[len(rows)-1].seq
	return o.settle(ctx, o.sendAll(ctx, rows), p)
}

// nextBatch reads the next rows that have a key, and sends those that have a selector. It reads
// them in that order, so that it cannot see a schedule without the cancel-all of the same transaction.
func (o *Outbox[Tx]) nextBatch(ctx context.Context, p *pass) ([]*row, error) {
	for {
		rows, err := o.readUntied(ctx, func() ([]*row, error) { return o.ready(ctx, p) })
		if err != nil {
			return nil, err
		}
		changed, err := o.relaySelectors(ctx, p)
		if err != nil {
			return nil, err
		}
		if changed {
			continue // This ends, as each round has erased some of the rows up to the last of the pass.
		}
		heldKeys := make(map[address]bool)
		for _, r := range rows {
			// A skip waits with its series, or an erase-all could take the one and leave the other.
			at := address{r.Kind, r.Key}
			r.held = p.left.holds(r) || heldKeys[at] && r.Operation == command.Skip
			heldKeys[at] = heldKeys[at] || r.held
		}
		return rows, nil
	}
}

// sendAll sends the keys side by side, and the rows that have no key too.
func (o *Outbox[Tx]) sendAll(ctx context.Context, rows []*row) []delivery {
	deliveries := make([]delivery, len(rows))
	lanes := make(map[address][]*delivery)
	var sending sync.WaitGroup
	for i, r := range rows {
		deliveries[i].row = r
		if at := (address{r.Kind, r.Key}); at.key != "" {
			lanes[at] = append(lanes[at], &deliveries[i])
		} else {
			sending.Go(func() { o.send(ctx, &deliveries[i]) })
		}
	}
	for _, lane := range lanes {
		sending.Go(func() { o.sendInOrder(ctx, lane) })
	}
	sending.Wait()
	return deliveries
}

// sendInOrder sends the rows of one key.
func (o *Outbox[Tx]) sendInOrder(ctx context.Context, lane []*delivery) {
	var erased int64
	for _, d := range lane {
		if d.behind != nil && d.behind.seq == erased {
			d.behind = nil
		}
		o.send(ctx, d)
		switch {
		case d.fate == unanswered:
			return
		case d.fate == sent && d.Operation == command.Erase:
			erased = d.seq
		}
	}
}

// settle deletes what was sent, and notes what failed. It returns an error if the pass should end.
func (o *Outbox[Tx]) settle(ctx context.Context, deliveries []delivery, p *pass) error {
	o.noteAnswered(deliveries)
	result := &p.result
	settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	var done, erased []int64
	var silence error
	for _, d := range deliveries {
		switch d.fate {
		case sent:
			done = append(done, d.seq)
			o.reportOutcome(ctx, d, result)
		case dropped:
			erased = append(erased, d.seq)
		case unanswered:
			silence, p.silence = d.problem, d.problem
		}
	}
	if _, err := o.remove(settling, done); err != nil {
		return err
	}
	result.Sent += len(done)
	deleted, err := o.remove(settling, erased)
	if err != nil {
		return err
	}
	o.countDropped(ctx, deleted, result)
	if err := ctx.Err(); err != nil {
		return describe("relay", err)
	}
	// Silence on some keys only may be one shard's, and must not hold up the others.
	outage := silence != nil && len(done) == 0
	for _, d := range deliveries {
		if d.fate == failed || d.fate == hopeless || d.fate == unanswered && !outage {
			if err := o.report(settling, d, result); err != nil {
				return err
			}
		}
	}
	if outage {
		return describe("relay", silence)
	}
	return nil
}

// reportOutcome logs the answers that the writer of a row would have wanted to hear.
func (o *Outbox[Tx]) reportOutcome(ctx context.Context, d delivery, result *RelayResult) {
	var message string
	switch {
	case d.outcome == action.TooLate:
		result.TooLate++
		message = "a " + string(d.Operation) + " from the outbox came too late"
	case d.outcome == action.Stale && d.isOfCountdown():
		message = "a " + string(d.Operation) + " from the outbox is older than what its key remembers, and changed nothing"
	case d.outcome == action.NotFound && d.Operation == command.Skip:
		message = "a skip from the outbox names no occurrence of the key's series"
	default:
		return
	}
	fields := []any{"kind", d.Kind, "key", d.Key, "issued_at", d.IssuedAt}
	if d.Operation == command.Skip {
		fields = append(fields, "at", d.DueAt)
	}
	o.config.Logger.WarnContext(ctx, message, fields...)
}

func (o *Outbox[Tx]) report(ctx context.Context, d delivery, result *RelayResult) error {
	var retryAt time.Time
	if d.fate == failed {
		retryAt = o.scheduler.Now().Add(backoff.Doubled(shortestRetry, longestRetry, d.attempts))
	}
	noted, err := o.noteFailure(ctx, d.seq, d.problem, retryAt, d.fate == hopeless)
	if err != nil || !noted {
		return err
	}
	logger := o.config.Logger.With("row", d.seq, "kind", d.Kind, "key", d.Key, "error", d.problem)
	if d.fate == hopeless {
		result.Parked++
		logger.ErrorContext(ctx, parkedMessage(d.Operation))
	} else {
		result.Failed++
		logger.WarnContext(ctx, "a row of the outbox could not be sent, and will be tried again")
	}
	return nil
}

// parkedMessage says what follows from a parked row, which for all but a schedule is more than its writer would expect.
func parkedMessage(operation command.Operation) string {
	const parked = "a row of the outbox can never be sent, and is parked"
	if operation == command.Schedule {
		return parked
	}
	return parked + "; it was to cancel, skip or erase, or may have been, so an action may run that should not"
}
