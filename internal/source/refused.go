package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
)

const (
	// The rest between two cycles of retries doubles between these.
	shortestRest = time.Second
	longestRest  = 30 * time.Second
	// retriesAtOnce bounds one step of a cycle, during which no new message is read and nothing starts.
	retriesAtOnce = 256
	readsAtOnce   = 64
)

// refusals has the messages of a batch whose commands are to be tried again.
type refusals struct {
	cancels, schedules []uint64
	last               error
	storageFull        bool
}

// retries is how far the present cycle has come. A cycle tries all the refused cancels, and then the schedules.
// So a schedule for which there is room again cannot start ahead of its cancel, which full storage refused too.
type retries struct {
	cycles    int
	dueAt     time.Time
	schedules bool
	after     uint64
}

// account sets an event aside or notes its refusals, as its results ask.
func (s *session) account(ctx context.Context, seq uint64, e Event, results []Result, refused *refusals) {
	spec := s.spec.Load()
	if cause := causesByKind(e, results)[spec.Kind]; cause != nil {
		s.position.setAside(s.newAside(ctx, *spec, seq, e, cause))
	}
	for i, result := range results {
		if result.Err == nil || result.SetAside {
			continue
		}
		if e.Commands[i].Operation == command.Schedule {
			refused.schedules = append(refused.schedules, seq)
		} else {
			refused.cancels = append(refused.cancels, seq)
		}
		refused.last = result.Err
		refused.storageFull = refused.storageFull || errors.Is(result.Err, eventlog.ErrStorageFull)
	}
}

func (s *session) keepRefused(ctx context.Context, refused refusals) {
	p := &s.position
	if refused.last == nil {
		return
	}
	p.Cancels = p.Cancels.with(refused.cancels)
	p.Schedules = p.Schedules.with(refused.schedules)
	text := shown(refused.last.Error())
	if p.Refusal == "" {
		spec := s.spec.Load()
		s.Namespace.Logger.WarnContext(ctx, "an event's command was refused, and will be tried again",
			"source", spec.Name, "kind", spec.Kind, "error", text)
		s.retries = retries{dueAt: time.Now().Add(shortestRest)}
	}
	p.Refusal = text
}

// retryIfDue takes steps of the present cycle for up to a tick, so that new messages are read in between.
func (s *session) retryIfDue(ctx context.Context) error {
	began := time.Now()
	for s.position.retrying() > 0 && time.Now().After(s.retries.dueAt) && time.Since(began) < tick/2 {
		if err := s.retryStep(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) retryStep(ctx context.Context) error {
	set := &s.position.Cancels
	if s.retries.schedules {
		set = &s.position.Schedules
	}
	seqs := set.after(s.retries.after, retriesAtOnce)
	if len(seqs) == 0 {
		s.endPass()
		return nil
	}
	events, gone, err := s.readAgain(ctx, seqs)
	if err != nil {
		return err
	}
	s.progress.update(func(now *standing) { now.retrying = true })
	results, err := s.giveEvents(ctx, events)
	if err != nil {
		return err
	}
	s.retries.after = seqs[len(seqs)-1]
	*set = set.without(seqs[0], s.retries.after).with(nil)
	var refused refusals
	for i, seq := range seqs {
		s.account(ctx, seq, events[i], results[i], &refused)
	}
	s.keepRefused(ctx, refused)
	s.noteDropped(ctx, gone)
	if refused.storageFull {
		s.endCycle()
	}
	if s.position.retrying() == 0 {
		s.position.Refusal = ""
	}
	s.unstored = true
	s.show()
	return nil
}

func (s *session) endPass() {
	if s.retries.schedules {
		s.endCycle()
	} else {
		s.retries.schedules, s.retries.after = true, 0
	}
}

func (s *session) endCycle() {
	cycles := s.retries.cycles + 1
	s.retries = retries{cycles: cycles, dueAt: time.Now().Add(backoff.Doubled(shortestRest, longestRest, cycles))}
}

// readAgain returns an event for each sequence, with only the commands that the present pass is for.
func (s *session) readAgain(ctx context.Context, seqs []uint64) (events []Event, gone uint64, err error) {
	events = make([]Event, len(seqs))
	found := make([]bool, len(seqs))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for i, seq := range seqs {
		reads.Go(func() error {
			msg, err := next(ctx, s.stream, seq)
			if msg == nil || msg.Sequence != seq {
				return err
			}
			e := s.spec.Load().Translate(s.message(msg.Subject, msg.Header, msg.Data, msg.Time))
			e.Unusable = nil // It was counted when it was first read.
			e.Commands = slices.DeleteFunc(e.Commands, func(c command.Command) bool {
				return (c.Operation == command.Schedule) != s.retries.schedules
			})
			events[i], found[i] = e, true
			return nil
		})
	}
	err = reads.Wait()
	for _, isThere := range found {
		if !isThere {
			gone++
		}
	}
	return events, gone, err
}
