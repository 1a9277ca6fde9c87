package eventlog

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

// Change is what [Store.Update] does to a timeline.
type Change struct {
	// Decide returns the record that is to follow the last. It gets that from [Store.Decide], and may then set
	// the fields that the rules know nothing of. It is called again if the last record turns out to be another,
	// so only its latest call counts. It must not write to the same timeline, whose lock is held.
	Decide func(last *Record) (Next, error)
	// Urgent has other commands give way once this one has lost a race, as they do for a cancel.
	Urgent bool
	// Insistent tries again within a millisecond after each lost race, where others wait longer and longer.
	Insistent bool

	// likelyFirst tries a timeline of which nothing is known without a read. Most schedules are for new keys.
	likelyFirst bool
}

// Next is a record that is decided, and not yet stored.
type Next struct {
	Record
	Decision rules.Decision
	// Purpose says which share of the storage the record may use.
	Purpose broker.Purpose
}

// Update appends the record that a change makes of a timeline's last one. Known is any record of the timeline, or
// a [Blank] one. It saves a read if it is still the last. Conflicts are retried until the context ends.
//
// If the change returns an error, nothing is written, and the record is the one that it was refused on.
func (s *Store) Update(ctx context.Context, known Record, change Change) (Record, rules.Decision, error) {
	at := s.AddressOf(&known)
	if err := at.locks.Lock(ctx, at.name); err != nil {
		return Record{}, rules.Decision{}, retry.GaveUp(ctx, nil)
	}
	defer at.locks.Unlock(at.name)

	s.yields.wait(ctx, at.name, change.Urgent)
	// A guess is safe to try: the write fails if it is wrong.
	guess, plausible := s.guess(at, known, change)
	if plausible {
		if d, err := newDraft(at, &guess, change); err == nil {
			// A refusal for lack of room proves nothing about a guess: a cancel may have a newer action to take back.
			err := s.append(ctx, &d)
			if !errors.Is(err, errLostRace) && !d.refusedRoom {
				return d.result(err)
			}
		}
	}
	return s.updateFresh(ctx, at, guess, change)
}

// guess returns the newest record that is known without a read.
func (s *Store) guess(at Address, known Record, change Change) (last Record, plausible bool) {
	if cached, ok := s.recall(at, known.Seq+1); ok {
		cached.learnKey(known.Timeline.Key)
		return cached, true
	}
	known.Shard = at.number
	return known, known.Seq != 0 || change.likelyFirst
}

// updateFresh reads, decides and appends, until no other write comes between. The key's lock is held.
func (s *Store) updateFresh(ctx context.Context, at Address, last Record, change Change) (Record, rules.Decision, error) {
	var backoff retry.Backoff
	for tries := 1; ; tries++ {
		s.yields.wait(ctx, at.name, change.Urgent)
		var err error
		last, err = s.ReadKey(ctx, at, last.Timeline.Kind, last.Timeline.Key, last.Seq)
		if err != nil {
			return Record{}, rules.Decision{}, err
		}
		d, err := newDraft(at, &last, change)
		if err != nil {
			return last, rules.Decision{}, err
		}
		if err := s.append(ctx, &d); !errors.Is(err, errLostRace) {
			return d.result(err)
		}
		if change.Urgent {
			s.ns.Nudge(nudgeYield, []byte(yieldBegin+at.name))
			if tries == 1 {
				defer s.ns.Nudge(nudgeYield, []byte(yieldEnd+at.name))
			}
			if tries < eagerTries {
				continue
			}
		}
		if change.Insistent {
			err = retry.Pause(ctx, rand.N(time.Millisecond))
		} else {
			err = backoff.Wait(ctx)
		}
		if err != nil {
			return Record{}, rules.Decision{}, retry.GaveUp(ctx, errLostRace)
		}
	}
}

// draft is a record that is ready to be sent.
type draft struct {
	at       Address
	record   Record
	decision rules.Decision
	write    write
	purpose  broker.Purpose
	// afterAbsent says that it was decided on a read that found nothing.
	afterAbsent bool
	// refusedRoom says that it was not sent, because its purpose has no room.
	refusedRoom bool
	// inBulk says that it is one of a list of schedules.
	inBulk bool
}

func newDraft(at Address, last *Record, change Change) (draft, error) {
	next, err := change.Decide(last)
	if err != nil {
		return draft{}, err
	}
	d := draft{at: at, record: next.Record, decision: next.Decision, purpose: next.Purpose, afterAbsent: last.absent}
	d.record.planWakes()
	body, err := d.record.encode()
	if err != nil {
		return draft{}, err
	}
	d.write = write{subject: at.Subject(), expect: last.Seq, wakes: d.record.wakes, body: body}
	d.write.labels.Labels, d.write.labels.Stamp = d.decision.Indexed()
	return d, nil
}

func (d *draft) result(err error) (Record, rules.Decision, error) {
	if err != nil {
		return Record{}, rules.Decision{}, err
	}
	return d.record, d.decision, nil
}
