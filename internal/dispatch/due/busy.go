package due

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// LongestBusy keeps one wrong answer of a service from holding back all other actions for good.
	LongestBusy = 24 * time.Hour

	// busyToken marks the subject of a wait that a handler has asked for. It stands before the
	// tenant, so that the broker finds those of a queue without a look at each tenant's subject.
	busyToken = "busy"

	// These bound what [Stream.BusyTenants] reads.
	busyPages        = 16
	busyPageMessages = 1024
	busyPageBytes    = 1 << 20
)

func (s Stream) busySubject(queue, tenant string) string {
	return s.Namespace.DueQueue(queue, busyToken+"."+tenant)
}

// Busy selects the waits that handlers have asked for, in all queues.
func (s Stream) Busy() Filter { return Filter(s.busySubject("*", "*")) }

// PutBusy stores that a tenant's service is busy until a time, unless it is so for longer.
func (s Stream) PutBusy(ctx context.Context, queue string, tenant hint.Tenant, now, until time.Time) error {
	subject := s.busySubject(queue, tenant.String())
	// The dispatcher keeps to the longest wait and readers take the last, so a shorter one must never follow.
	for backoff := (retry.Backoff{}); ; {
		stored, seq, err := s.lastTime(ctx, subject)
		if err != nil || stored >= until.UnixNano() {
			return err
		}
		err = s.putTime(ctx, subject, until.UnixNano(), until.Sub(now), jetstream.WithExpectLastSequencePerSubject(seq))
		if !retry.Conflict(err) || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// EndBusy ends the wait that [Stream.PutBusy] has stored, and reports whether there was one.
func (s Stream) EndBusy(ctx context.Context, queue string, tenant hint.Tenant, now time.Time) (bool, error) {
	subject := s.busySubject(queue, tenant.String())
	stored, _, err := s.lastTime(ctx, subject)
	if err != nil || stored <= now.UnixNano() {
		return false, err
	}
	// The end must outlast every wait before it, or the next dispatcher would find that one alone.
	return true, s.putTime(ctx, subject, 0, LongestBusy)
}

// BusyTenants returns the times until which a queue's tenants are busy. Some may have passed.
func (s Stream) BusyTenants(ctx context.Context, queue string) (map[hint.Tenant]time.Time, error) {
	busy := map[hint.Tenant]time.Time{}
	page := Page{Filter: Filter(s.busySubject(queue, "*")), From: 1, Messages: busyPageMessages, Bytes: busyPageBytes}
	for range busyPages {
		messages, err := s.Read(ctx, page)
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Until() == 0 {
				delete(busy, m.Tenant)
			} else {
				busy[m.Tenant] = time.Unix(0, m.Until())
			}
			page.From = m.Seq + 1
		}
		if len(messages) < page.Messages {
			break
		}
	}
	return busy, nil
}

// lastTime returns the time in a subject's last message, and its sequence. Both are 0 if there is none.
func (s Stream) lastTime(ctx context.Context, subject string) (at int64, seq uint64, _ error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Due.GetLastMsgForSubject(ctx, subject)
	})
	if err != nil {
		return 0, 0, fmt.Errorf("read DUE: %w", err)
	}
	if msg == nil {
		return 0, 0, nil
	}
	return Message{body: msg.Data}.Until(), msg.Sequence, nil
}

// putTime stores a time in Unix nanoseconds. The broker removes it a minute after it is no longer needed.
func (s Stream) putTime(
	ctx context.Context, subject string, at int64, neededFor time.Duration, options ...jetstream.PublishOpt,
) error {
	life := max(neededFor, 0).Truncate(time.Second) + time.Minute
	options = append(options, jetstream.WithMsgTTL(life))
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := s.JS.Publish(ctx, subject, strconv.AppendInt(nil, at, 10), options...)
		return err
	})
}
