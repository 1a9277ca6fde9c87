//go:build fault && linux

package fault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

const (
	readers = 32
	// watchEvery lets a reading fail a few times before a settled action is forgotten.
	watchEvery = retention / 5
	// watchGap bounds the watches of all keys together. A broker tells of its streams only when no read is waiting,
	// so reads without a pause would stall the cleaner and the timers, and with them the keys that are being watched.
	watchGap = time.Second / 300
)

// readings is what was read of a key.
type readings struct {
	// sightings has the first reading of each action in each settled or parked state.
	sightings []sighting
	// scheduledSeqs has every ScheduledSeq that was read of each action.
	scheduledSeqs [maxCommands][]uint64
	// expired names the actions that were shown after their retention.
	expired []string
	// erasures has a search for what each erase removed.
	erasures []erasure
	// logSearches has a search of the log for the payloads that each erase removed.
	logSearches []logSearch
	logged
	// final is taken after the faults. afterKill is taken a retention later, once every broker has been killed again.
	final, afterKill reading
}

type sighting struct {
	place int
	state string
	at    time.Time
}

type reading struct {
	sent, returned time.Time
	states         [maxCommands]string
	// atRest says that every action is settled, is parked, or waits for another year.
	atRest bool
	// wrongPayloads says what is wrong with the payloads of the unsettled actions. Only afterKill has it.
	wrongPayloads []string
}

type erasure struct {
	sent, returned time.Time
	// found says what could still be read.
	found []string
}

// watch reads a key until it is at rest, to learn what became of its actions before it forgets them.
func (cs *clients) watch(ctx context.Context, k *key, played <-chan struct{}) {
	for last := false; retry.Pause(ctx, watchEvery) == nil; {
		select {
		case <-played:
			last = true
		default:
		}
		// The time begins with the turn. Or a backlog of watches would send reads that are all given up, and so keep growing.
		if cs.watchTurns.Acquire(ctx, 1) != nil {
			return
		}
		<-cs.watchTicks
		brief, cancel := context.WithTimeout(ctx, watchEvery)
		r, _, err := cs.read(brief, k)
		cs.watchTurns.Release(1)
		if cancel(); err == nil && r.atRest && last {
			return
		}
	}
}

func (cs *clients) read(ctx context.Context, k *key) (reading, eventstore.Record, error) {
	if k.isTag() {
		r, err := cs.readTagged(ctx, k)
		return r, eventstore.Record{}, err
	}
	if !k.isModelled() {
		r, err := cs.readEvents(ctx, k)
		return r, eventstore.Record{}, err
	}
	r := reading{sent: time.Now(), atRest: true}
	record, err := cs.store.Last(ctx, k.kind, k.name)
	if err != nil {
		return reading{}, record, err
	}
	r.returned = time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, a := range record.Actions {
		place, state := k.place(a.ID), string(a.State)
		r.states[place] = state
		if a.State.Live() {
			r.atRest = r.atRest && state == waiting && time.Until(a.DueAt) > year/2
		} else if !k.wasSeen(place, state) {
			k.sightings = append(k.sightings, sighting{place, state, r.returned})
		}
		if seq := record.ScheduledSeq(a.ID); !slices.Contains(k.scheduledSeqs[place], seq) {
			k.scheduledSeqs[place] = append(k.scheduledSeqs[place], seq)
		}
		if a.State.Settled() && r.sent.Sub(a.SettledAt) > retention+time.Millisecond {
			k.expired = append(k.expired, a.ID)
		}
	}
	return r, record, nil
}

func (k *key) wasSeen(place int, state string) bool {
	return slices.ContainsFunc(k.sightings, func(s sighting) bool { return s.place == place && s.state == state })
}

// readAll repeats a read of each key until it is done, or none has been for a long while.
func readAll(t *testing.T, keys []*key, read func(context.Context, *key) error, done func(*key) bool) {
	open := slices.Clone(keys)
	// The newest are the ones that may still have something to tell.
	slices.SortFunc(open, func(a, b *key) int { return b.commands[0].send.Compare(a.commands[0].send) })
	for progressed := time.Now(); time.Since(progressed) < testkit.Patience; _ = retry.Pause(t.Context(), time.Second) {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		var reads errgroup.Group
		reads.SetLimit(readers)
		for _, k := range open {
			reads.Go(func() error { return read(ctx, k) })
		}
		if err := reads.Wait(); err != nil {
			t.Logf("reading the keys: %v", err)
		}
		cancel()
		before := len(open)
		if open = slices.DeleteFunc(open, done); len(open) == 0 {
			return
		} else if len(open) < before {
			progressed = time.Now()
		}
	}
}

// awaitRest takes each key's final reading.
func (cs *clients) awaitRest(t *testing.T, keys []*key) {
	readAll(t, keys, func(ctx context.Context, k *key) (err error) {
		k.final, _, err = cs.read(ctx, k)
		return err
	}, func(k *key) bool { return k.final.atRest })
}

// readAfterKill reads each key once more, with the payloads of the actions that it still has.
func (cs *clients) readAfterKill(t *testing.T, keys []*key) {
	readAll(t, keys, func(ctx context.Context, k *key) error {
		r, record, err := cs.read(ctx, k)
		for _, a := range record.Actions {
			var got task
			payload, err := cs.store.Payload(ctx, record, a.ID)
			if err != nil && !errors.Is(err, eventstore.ErrNotFound) {
				return err
			}
			if !a.State.Settled() && (err != nil || json.Unmarshal(payload, &got) != nil || got != k.commands[k.place(a.ID)].task.padded()) {
				r.wrongPayloads = append(r.wrongPayloads, fmt.Sprintf("the payload of %s was read as %.60q, %v", a.ID, payload, err))
			}
		}
		k.afterKill = r
		return err
	}, func(k *key) bool { return !k.afterKill.returned.IsZero() })
}

// historyBefore reads a key's records just before an erase. It gives none if the broker is slow to answer.
func (cs *clients) historyBefore(ctx context.Context, k *key, erase time.Time) []eventstore.Record {
	const lead = 100 * time.Millisecond
	_ = retry.Pause(ctx, time.Until(erase)-lead)
	ctx, cancel := context.WithTimeout(ctx, 2*lead)
	defer cancel()
	history, _ := cs.store.History(ctx, k.kind, k.name)
	return history
}

// seekErased looks for the actions of records that have been erased: in the key's history, and by those records.
func (cs *clients) seekErased(ctx context.Context, k *key, place int, before []eventstore.Record) {
	if len(before) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	e, last := erasure{sent: time.Now()}, before[len(before)-1]
	history, err := cs.store.History(ctx, k.kind, k.name)
	if err != nil {
		return
	}
	for _, a := range last.Actions {
		if !k.erases(place, k.place(a.ID)) {
			continue
		}
		if _, err := cs.store.Payload(ctx, last, a.ID); err == nil {
			e.found = append(e.found, "the payload of "+a.ID)
		}
		for _, record := range history {
			_, remembered := record.Action(a.ID)
			if remembered || slices.ContainsFunc(record.Events, func(e action.Event) bool { return e.ActionID == a.ID && e.Type != action.TaskCancelled }) {
				e.found = append(e.found, fmt.Sprintf("%s in record %d", a.ID, record.Seq))
			}
		}
	}
	e.returned = time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.erasures = append(k.erasures, e)
}
