package eventlog

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

// Execute decides a command on its timeline and appends the result. It writes
// even if nothing changes, since only an acknowledged write proves that the
// state it decided on was current. Conflicts are retried until the context ends.
//
// The kind must be a valid name, as it becomes part of a subject. If the rules refuse the command, the record is the one that they refused it on.
func (s *Store) Execute(ctx context.Context, kind, key string, command rules.Command) (Record, rules.Decision, error) {
	return s.ExecuteAfter(ctx, Record{Timeline: rules.Timeline{Kind: kind, Key: key}}, command)
}

// ExecuteAfter is [Store.Execute] on the timeline of a record that the caller
// holds. It saves a read if that is still the last record.
func (s *Store) ExecuteAfter(ctx context.Context, known Record, command rules.Command) (Record, rules.Decision, error) {
	at := s.addressOf(&known)
	switch command := command.(type) {
	case rules.Erase:
		return s.erase(ctx, at, known, command)
	case rules.Start:
		return s.start(ctx, at, known, command)
	case rules.Schedule:
		if command.Mode == action.ModeKeep {
			return s.keep(ctx, at, known, command)
		}
	}
	return s.execute(ctx, at, known, command)
}

func (s *Store) execute(ctx context.Context, at address, known Record, command rules.Command) (Record, rules.Decision, error) {
	if err := at.locks.lock(ctx, at.name); err != nil {
		return Record{}, rules.Decision{}, retry.GaveUp(ctx, nil)
	}
	defer at.locks.unlock(at.name)

	s.yields.wait(ctx, at.name, command)
	// A guess is safe to try: the write fails if it is wrong.
	guess, plausible := s.guess(at, known, command)
	if plausible {
		if d, err := s.draft(at, &guess, command); err == nil {
			// A refusal for lack of room proves nothing about a guess: a cancel may have a newer action to take back.
			err := s.append(ctx, &d)
			if !errors.Is(err, errLostRace) && !d.refusedRoom {
				return d.result(err)
			}
		}
	}
	return s.executeFresh(ctx, at, guess, command)
}

// guess returns the newest record that is known without a read. Most schedules are for new keys.
func (s *Store) guess(at address, known Record, command rules.Command) (last Record, plausible bool) {
	if cached, ok := s.recall(at, known.Seq+1); ok {
		cached.learnKey(known.Timeline.Key)
		return cached, true
	}
	_, scheduling := command.(rules.Schedule)
	known.Shard = at.number
	return known, known.Seq != 0 || scheduling
}

// executeFresh reads, decides and appends, until no other write comes between. The key's lock is held.
func (s *Store) executeFresh(ctx context.Context, at address, last Record, command rules.Command) (_ Record, _ rules.Decision, err error) {
	var backoff retry.Backoff
	for tries := 1; ; tries++ {
		s.yields.wait(ctx, at.name, command)
		if last, err = s.readKey(ctx, at, last.Timeline.Kind, last.Timeline.Key, last.Seq); err != nil {
			return Record{}, rules.Decision{}, err
		}
		d, err := s.draft(at, &last, command)
		if err != nil {
			return last, rules.Decision{}, err
		}
		if err := s.append(ctx, &d); !errors.Is(err, errLostRace) {
			return d.result(err)
		}
		if hasPriority(command) {
			s.ns.Nudge(nudgeYield, []byte(yieldBegin+at.name))
			if tries == 1 {
				defer s.ns.Nudge(nudgeYield, []byte(yieldEnd+at.name))
			}
			if tries < eagerTries {
				continue
			}
		}
		if backoff.Wait(ctx) != nil {
			return Record{}, rules.Decision{}, retry.GaveUp(ctx, errLostRace)
		}
	}
}

// draft is a decided command that is not yet stored.
type draft struct {
	at       address
	record   Record
	decision rules.Decision
	write    write
	purpose  broker.Purpose
	// afterAbsent says that it was decided on a read that found nothing.
	afterAbsent bool
	// refusedRoom says that it was not sent, because its purpose has no room.
	refusedRoom bool
}

func (s *Store) draft(at address, last *Record, command rules.Command) (draft, error) {
	now := s.clock.Now().Truncate(time.Microsecond)
	v, visiting := command.(visit)
	if visiting {
		command = v.on(last)
	}
	horizon := s.ns.Horizon(now)
	decision, err := rules.Decide(last.Timeline, command, now, now.Sub(horizon))
	if err != nil && visiting {
		err = rulesError{err}
	}
	if err != nil {
		return draft{}, err
	}
	d := draft{at: at, decision: decision, record: last.next(decision, now), afterAbsent: last.absent}
	d.record.planAnonymity(at, last)
	d.record.keepMarks(last, horizon)
	if visiting {
		v.note(last, &d.record, decision)
	}
	if own, ok := command.(amender); ok {
		own.amend(&d.record)
	}
	d.purpose = purposeOf(last.Timeline, command, decision)
	d.record.planWakes()
	body, err := d.record.encode()
	if err != nil {
		return draft{}, err
	}
	d.write = write{subject: at.subject(), expect: last.Seq, wakes: d.record.wakes, body: body}
	d.write.labels.Labels, d.write.labels.Stamp = decision.Indexed()
	return d, nil
}

// amender is a command of the store's own, which also sets fields that the rules know nothing of.
type amender interface{ amend(next *Record) }

func (d *draft) result(err error) (Record, rules.Decision, error) {
	if err != nil {
		return Record{}, rules.Decision{}, err
	}
	return d.record, d.decision, nil
}
