package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/unless/unless/internal/pipeline"
	"github.com/unless/unless/internal/rules"
)

// Call is one command of [Store.ExecuteAll], and then its result.
type Call struct {
	Key      string
	Command  rules.Command
	Decision rules.Decision
	Err      error
}

// guessed is a call whose write is on its way, with its key's lock held.
type guessed struct {
	*Call
	draft
	queued
}

// ExecuteAll is [Store.Execute] for commands on different keys. It queues all that it can
// decide on a guess before it waits, so that they fill the writers' flights. Only
// a call that needs more than that one write gets a goroutine.
func (s *Store) ExecuteAll(ctx context.Context, kind string, calls []*Call) {
	var others sync.WaitGroup
	defer others.Wait()
	shards := make([][]*guessed, len(s.shards))
	for _, call := range calls {
		if g := s.lockAndGuess(ctx, kind, call); g != nil {
			shards[g.at.number] = append(shards[g.at.number], g)
		} else {
			others.Go(func() { _, call.Decision, call.Err = s.Execute(ctx, kind, call.Key, call.Command) })
		}
	}
	for number, sent := range shards {
		// Each shard waits by itself, so that a slow one holds no other's locks.
		others.Go(func() { s.sendGuessed(ctx, s.shards[number].writer, sent, &others) })
	}
}

// lockAndGuess returns nil if the call cannot be queued at once.
func (s *Store) lockAndGuess(ctx context.Context, kind string, call *Call) *guessed {
	at := s.locate(kind, call.Key)
	if ctx.Err() != nil || !at.writer.gathers() || !at.locks.tryLock(at.name) {
		return nil
	}
	if last, plausible := at.guess(blank(at, kind, call.Key), call.Command); plausible {
		if d, err := s.draft(at, &last, call.Command); err == nil {
			return &guessed{Call: call, draft: d}
		}
	}
	at.locks.unlock(at.name)
	return nil
}

func (s *Store) sendGuessed(ctx context.Context, w *writer, sent []*guessed, others *sync.WaitGroup) {
	queue := make([]*queued, len(sent))
	for i, g := range sent {
		g.queued = newQueued(ctx, g.draft.write)
		queue[i] = &g.queued
	}
	sentAt := time.Now()
	w.enqueue(queue...)
	for _, g := range sent {
		if ack := g.await(ctx); ack.Err == nil {
			s.finishGuessed(ctx, g, ack, sentAt)
		} else {
			others.Go(func() { s.finishGuessed(ctx, g, ack, sentAt) })
		}
	}
}

func (s *Store) finishGuessed(ctx context.Context, g *guessed, ack pipeline.Ack, sentAt time.Time) {
	defer g.at.locks.unlock(g.at.name)
	err := s.finishAppend(ctx, &g.draft, ack, sentAt)
	if errors.Is(err, errLostRace) {
		last := blank(g.at, g.record.Timeline.Kind, g.Key)
		last.Seq = g.record.Prev
		_, g.Decision, g.Err = s.executeFresh(ctx, g.at, last, g.Command)
	} else {
		_, g.Decision, g.Err = g.result(err)
	}
}
