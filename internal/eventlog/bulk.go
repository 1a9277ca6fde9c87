package eventlog

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/rules"
)

// maxSideCalls bounds the calls of one ExecuteAll that have a goroutine. The broker
// drops all the reads in its queue once there are 10,000.
const maxSideCalls = 1000

// Call is one command of [Store.ExecuteAll], and then its result.
type Call struct {
	Key      string
	Command  rules.Command
	Decision rules.Decision
	Err      error
}

// guessed is a call that was decided on a guess. Its key's lock is held.
type guessed struct {
	call  *Call
	draft draft
}

// ExecuteAll is [Store.Execute] for commands on different keys. It sends all that it can
// decide on a guess together, so that they share syncs. Only
// a call that needs more than that one write gets a goroutine.
func (s *Store) ExecuteAll(ctx context.Context, kind string, calls []*Call) {
	var rest []*Call
	byShard := make([][]*guessed, len(s.shards))
	for _, call := range calls {
		if g := s.lockAndGuess(ctx, kind, call); g != nil {
			byShard[g.draft.at.number] = append(byShard[g.draft.at.number], g)
		} else {
			rest = append(rest, call)
		}
	}
	var side errgroup.Group
	side.SetLimit(maxSideCalls)
	var shards sync.WaitGroup
	for number, sent := range byShard {
		shards.Go(func() { s.sendGuessed(ctx, s.shards[number].writer, sent, &side) })
	}
	shards.Wait()
	// These may wait for a key's lock. Started sooner, they could use up the goroutines that the lock's holder needs.
	for _, call := range rest {
		side.Go(func() error {
			_, call.Decision, call.Err = s.Execute(ctx, kind, call.Key, call.Command)
			return nil
		})
	}
	_ = side.Wait()
}

// lockAndGuess returns nil if the call cannot be sent with the others.
func (s *Store) lockAndGuess(ctx context.Context, kind string, call *Call) *guessed {
	at := s.Locate(kind, call.Key)
	change := s.ChangeOf(call.Command)
	_, held := s.yields.find(at.name, change.Urgent)
	if held || ctx.Err() != nil || !at.writer.takesGroups() || !at.locks.TryLock(at.name) {
		return nil
	}
	if last, plausible := s.guess(at, Blank(at, kind, call.Key), change); plausible {
		d, err := newDraft(at, &last, change)
		if err == nil && s.Room.Admit(ctx, d.purpose, d.write.size()) == nil {
			d.inBulk = true
			return &guessed{call: call, draft: d}
		}
	}
	at.locks.Unlock(at.name)
	return nil
}

func (s *Store) sendGuessed(ctx context.Context, w *writer, sent []*guessed, side *errgroup.Group) {
	if len(sent) == 0 {
		return
	}
	writes := make([]write, len(sent))
	for i, g := range sent {
		writes[i] = g.draft.write
	}
	sentAt := time.Now()
	for i, ack := range w.writeAll(ctx, writes) {
		g := sent[i]
		if ack.Err == nil {
			s.finishGuessed(ctx, g, ack, sentAt)
		} else {
			side.Go(func() error {
				s.finishGuessed(ctx, g, ack, sentAt)
				return nil
			})
		}
	}
}

func (s *Store) finishGuessed(ctx context.Context, g *guessed, ack pipeline.Ack, sentAt time.Time) {
	d, call := &g.draft, g.call
	defer d.at.locks.Unlock(d.at.name)
	err := s.finishAppend(ctx, d, ack, sentAt)
	if errors.Is(err, errLostRace) {
		last := Blank(d.at, d.record.Timeline.Kind, call.Key)
		last.Seq = d.record.Prev
		_, call.Decision, call.Err = s.updateFresh(ctx, d.at, last, s.ChangeOf(call.Command))
	} else {
		_, call.Decision, call.Err = d.result(err)
	}
}
