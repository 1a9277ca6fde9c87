//go:build fault && linux

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	clientCount = 3
	// actionsPerKey is a little under what a script has on average. It sets the pace.
	actionsPerKey = 2.3
	keysInFlight  = 4000
	readers       = 32
)

// key is a script, and all that its clients were told.
type key struct {
	name     string
	commands []command

	mu    sync.Mutex
	calls []call
	// final is the last reading, taken after the faults.
	final reading
}

// call is one try of a command. With an error it has no answer, and took no effect unless it is in doubt.
type call struct {
	place          int
	sent, returned time.Time
	answer         answer
	err            error
	inDoubt        bool
}

// answer is an outcome, and what it said of each action.
type answer struct {
	outcome string
	each    [maxCommands]string
}

type reading struct {
	sent, returned time.Time
	states         [maxCommands]string
	settled        bool
}

// clients are processes that only give commands, each with its own connection and cache.
type clients struct {
	kinds   []*scheduler.Kind[task]
	uplinks []uplink
	store   *eventstore.Store
}

func startClients(t *testing.T, dir string, c *cluster) *clients {
	cs := &clients{}
	for i := range clientCount {
		u := c.newUplink(t, fmt.Sprint("client-", i))
		log := testkit.Must(openLog(dir, u.owner+".log"))(t)
		t.Cleanup(func() { log.Close() })
		s, conn, err := open(t.Context(), u.owner, u.urls(), log)
		testkit.Check(t, err)
		t.Cleanup(conn.Close)
		u.reconnect = func() { _ = conn.ForceReconnect() } // It fails only on a closed connection.
		cs.kinds = append(cs.kinds, testkit.Must(scheduler.Define[task](s, kindName))(t))
		cs.uplinks, cs.store = append(cs.uplinks, u), s.Store()
	}
	return cs
}

// load starts keys at an even pace, until the faults are over and enough actions are acknowledged.
func (cs *clients) load(t *testing.T, seed uint64, actions int, span time.Duration, faultsOver <-chan struct{}) (keys []*key) {
	var (
		acknowledged atomic.Int64
		playing      errgroup.Group
	)
	playing.SetLimit(keysInFlight)
	gap := time.Duration(float64(span) * actionsPerKey / float64(actions))
	began := time.Now()
	enough := func() bool {
		select {
		case <-faultsOver:
			return acknowledged.Load() >= int64(actions)
		default:
			return false
		}
	}
	for number := 0; !enough() && !t.Failed(); number++ {
		if time.Since(began) > 4*span+5*testkit.Patience {
			t.Errorf("only %d of %d actions were acknowledged in %s", acknowledged.Load(), actions, time.Since(began))
		}
		_ = retry.Pause(t.Context(), time.Until(began.Add(time.Duration(number)*gap)))
		k := script(seed, number, time.Now())
		keys = append(keys, k)
		playing.Go(func() error {
			var commands sync.WaitGroup
			for place := range k.commands {
				commands.Go(func() {
					if cs.give(t, k, place) {
						acknowledged.Add(1)
					}
				})
			}
			commands.Wait()
			return nil
		})
	}
	_ = playing.Wait()
	return keys
}

// give sends a command at its time, repeats it after an error, and reports whether an action was acknowledged.
func (cs *clients) give(t *testing.T, k *key, place int) (acknowledged bool) {
	c := k.commands[place]
	_ = retry.Pause(t.Context(), time.Until(c.send))
	for range c.tries {
		ctx, cancel := context.WithTimeout(t.Context(), c.patience)
		try := call{place: place, sent: time.Now()}
		try.answer, try.err = cs.send(ctx, k, place)
		try.returned = time.Now()
		cancel()
		_, try.inDoubt = errors.AsType[*scheduler.UnknownOutcomeError](try.err)
		k.mu.Lock()
		k.calls = append(k.calls, try)
		k.mu.Unlock()
		if try.err == nil {
			return k.acknowledges(try)
		}
	}
	return false
}

func (cs *clients) send(ctx context.Context, k *key, place int) (a answer, err error) {
	c := k.commands[place]
	kind := cs.kinds[c.client]
	if c.schedules() {
		result, err := kind.Schedule(ctx, k.name, c.task, scheduler.At(c.due),
			scheduler.ID(c.task.ID), scheduler.IssuedAt(c.stamp), scheduler.Mode(action.Mode(c.verb)))
		a.outcome = string(result.Outcome)
		if result.Action.ID == c.task.ID {
			a.each[place] = a.outcome
		}
		for _, replaced := range result.Replaced {
			a.each[k.place(replaced.ID)] = string(replaced.State)
		}
		return a, err
	}
	options := []scheduler.CancelOption{scheduler.IssuedAt(c.stamp)}
	if c.verb == cancelOne {
		options = append(options, scheduler.ID(actionID(k.name, c.target)))
	}
	result, err := kind.Cancel(ctx, k.name, options...)
	a.outcome = string(result.Outcome)
	for _, one := range result.Actions {
		a.each[k.place(one.Action.ID)] = string(one.Outcome)
	}
	return a, err
}

func (k *key) place(id string) int {
	return slices.IndexFunc(k.commands, func(c command) bool { return c.task.ID == id })
}

// acknowledges reports whether a call told its client that the action it asked for is on record.
func (k *key) acknowledges(c call) bool {
	return c.err == nil && k.commands[c.place].schedules() && c.answer.each[c.place] != ""
}

// awaitSettled reads the keys until all have settled, or none has for a long while.
func (cs *clients) awaitSettled(t *testing.T, keys []*key) {
	open := slices.Clone(keys)
	for progressed := time.Now(); len(open) > 0 && time.Since(progressed) < testkit.Patience; {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		var reads errgroup.Group
		reads.SetLimit(readers)
		for _, k := range open {
			reads.Go(func() error { return cs.read(ctx, k) })
		}
		if err := reads.Wait(); err != nil {
			t.Logf("reading the keys: %v", err)
		}
		cancel()
		before := len(open)
		if open = slices.DeleteFunc(open, func(k *key) bool { return k.final.settled }); len(open) < before {
			progressed = time.Now()
		}
		_ = retry.Pause(t.Context(), time.Second)
	}
}

func (cs *clients) read(ctx context.Context, k *key) error {
	r := reading{sent: time.Now(), settled: true}
	record, err := cs.store.Last(ctx, kindName, k.name)
	if err != nil {
		return err
	}
	r.returned = time.Now()
	for _, a := range record.Actions {
		r.states[k.place(a.ID)] = string(a.State)
		r.settled = r.settled && a.State.Settled()
	}
	for _, c := range k.calls {
		// A read may be stale.
		r.settled = r.settled && (!k.acknowledges(c) || r.states[c.place] != "")
	}
	k.final = r
	return nil
}
