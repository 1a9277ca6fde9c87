//go:build fault && linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const clientCount = 3

// key is a script, and all that its clients were told.
type key struct {
	kind, name string
	// number is its place in its group.
	number   int
	commands []command
	// recurrence is that of all the key's declarations, and maxWait that of all its triggers.
	recurrence action.Recurrence
	maxWait    time.Duration
	// maxItems is that of the key's digests. stepsGiveUp leaves its sequences their default deadlines.
	maxItems    int
	stepsGiveUp bool
	// A script that begins with a cancel-all or an erase-all stands for a tag, or a tenant, and its keys.
	byTenant  bool
	operation operation

	mu    sync.Mutex
	calls []call
	readings
}

// call is one try of a command. With an error it has no answer, and took no effect unless it is in doubt.
type call struct {
	place          int
	sent, returned time.Time
	answer         answer
	// attempts has the attempt that a cancel found each action in.
	attempts [maxCommands]int
	// told stands in for answer.each on a key that is not modelled.
	told    told
	err     error
	inDoubt bool
	// tenantsShown has the tenants that the answer or the refusal told of.
	tenantsShown []string
	// mayBeStale says that a refusal may rest on what a deposed leader had. The judge sets it.
	mayBeStale bool
}

// answer is an outcome, and what it said of each action.
type answer struct {
	outcome string
	each    [maxCommands]string
}

// clients are processes that only give commands, each with its own connection and cache.
type clients struct {
	schedulers []*scheduler.Scheduler
	kinds      []map[string]*scheduler.Kind[task]
	uplinks    []uplink
	// store goes round the proxies. It only reads.
	store      *eventstore.Store
	watchTurns *semaphore.Weighted
	watchTicks <-chan time.Time
	// records and logs serve the search for erased payloads, which must see more than a user is shown.
	records *eventlog.Store
	logs    []jetstream.Stream
}

func startClients(t *testing.T, dir string, c *cluster) *clients {
	start := func(name, urls string) (*scheduler.Scheduler, func()) {
		log := testkit.Must(openLog(dir, name+".log"))(t)
		t.Cleanup(func() { log.Close() })
		s, conn, err := open(t.Context(), name, urls, log)
		testkit.Check(t, err)
		t.Cleanup(conn.Close)
		return s, func() { _ = conn.ForceReconnect() } // It fails only on a closed connection.
	}
	reader, _ := start("reader", c.urls())
	cs := &clients{store: reader.Store(), watchTurns: semaphore.NewWeighted(2 * readers), watchTicks: time.Tick(watchGap)}
	cs.records, cs.logs = testkit.Engine(reader), openLogs(t, c)
	for i := range clientCount {
		u := c.newUplink(t, fmt.Sprint("client-", i))
		s, reconnect := start(u.owner, u.urls())
		u.reconnect = reconnect
		kinds := map[string]*scheduler.Kind[task]{}
		for _, name := range []string{plainKind, undoKind, digestKind, pulledKind} {
			kinds[name] = testkit.Must(scheduler.Define[task](s, name))(t)
		}
		cs.schedulers, cs.kinds, cs.uplinks = append(cs.schedulers, s), append(cs.kinds, kinds), append(cs.uplinks, u)
	}
	return cs
}

// give sends a command at its time, and repeats it after an error.
func (cs *clients) give(t *testing.T, k *key, place int) {
	c := k.commands[place]
	var before []eventstore.Record
	if c.verb == erase {
		before = cs.historyBefore(t.Context(), k, c.send)
	}
	_ = retry.Pause(t.Context(), time.Until(c.send))
	for range c.tries {
		ctx, cancel := context.WithTimeout(t.Context(), c.patience)
		try := call{place: place, sent: time.Now()}
		try.err = cs.send(ctx, k, &try)
		try.returned = time.Now()
		cancel()
		_, try.inDoubt = errors.AsType[*scheduler.UnknownOutcomeError](try.err)
		k.mu.Lock()
		k.calls = append(k.calls, try)
		k.mu.Unlock()
		if try.err == nil {
			if try.answer.outcome == erased {
				cs.seekErased(t.Context(), k, place, before)
				cs.searchLog(t.Context(), k, k.name, k.surelyErased(place))
			}
			if c.isOperation() {
				cs.followOperation(t.Context(), k, try.told.operationID)
			}
			if c.verb == eraseAll && !k.operation.done.IsZero() {
				cs.searchLogsOfTag(t.Context(), k)
			}
			return
		}
	}
}

// send makes one call, and notes its answer.
func (cs *clients) send(ctx context.Context, k *key, try *call) error {
	if k.isTag() {
		return cs.sendTagged(ctx, k, try)
	}
	if !k.isModelled() {
		return cs.sendUnmodelled(ctx, k, try)
	}
	return try.noteRefusal(k.commands[try.place], cs.sendModelled(ctx, k, try))
}

func (cs *clients) sendModelled(ctx context.Context, k *key, try *call) (err error) {
	c, a := k.commands[try.place], &try.answer
	kind, target := cs.kinds[c.client][k.kind], scheduler.ID(actionID(k.name, c.target))
	tenant := scheduler.Tenant(c.tenant)
	var result scheduler.Result
	switch c.verb {
	case replace, add, keep:
		result, err := kind.Schedule(ctx, k.name, c.task.padded(), scheduler.At(c.due), tenant,
			scheduler.ID(c.task.ID), scheduler.IssuedAt(c.stamp), scheduler.Mode(action.Mode(c.verb)))
		a.outcome = string(result.Outcome)
		if result.Action.ID == c.task.ID {
			a.each[try.place] = a.outcome
		}
		for _, replaced := range result.Replaced {
			a.each[k.place(replaced.ID)] = string(replaced.State)
		}
		for _, left := range result.Spared {
			a.each[k.place(left.ID)] = spared
		}
		try.noteShown(result.Action)
		try.noteShown(slices.Concat(result.Replaced, result.Spared)...)
		return err
	case cancelKey, cancelOne:
		options := []scheduler.CancelOption{scheduler.IssuedAt(c.stamp), tenant}
		if c.verb == cancelOne {
			options = append(options, target)
		}
		if c.force {
			options = append(options, scheduler.Force())
		}
		result, err := kind.Cancel(ctx, k.name, options...)
		a.outcome = string(result.Outcome)
		for _, one := range result.Actions {
			place := k.place(one.Action.ID)
			a.each[place], try.attempts[place] = string(one.Outcome), one.Action.Attempt
			try.noteShown(one.Action)
		}
		try.noteShown(result.Spared...)
		return err
	case erase:
		options := []scheduler.StampOption{tenant}
		if c.stamped {
			options = append(options, scheduler.IssuedAt(c.stamp))
		}
		result, err := kind.Erase(ctx, k.name, options...)
		a.outcome = string(result.Outcome)
		for _, left := range result.Spared {
			a.each[k.place(left.ID)] = kept
		}
		try.noteShown(result.Action)
		try.noteShown(result.Spared...)
		return err
	case reschedule:
		result, err = kind.Reschedule(ctx, k.name, scheduler.At(c.due), target, tenant)
	case retryParked:
		options := []scheduler.RetryOption{target, tenant}
		if c.force {
			options = append(options, scheduler.Force())
		}
		result, err = kind.Retry(ctx, k.name, options...)
	case compensate:
		result, err = kind.Compensate(ctx, k.name, target, tenant)
	}
	try.noteShown(result.Action)
	if a.outcome = string(result.Outcome); result.Action.ID != "" {
		a.each[k.place(result.Action.ID)] = a.outcome
	}
	return err
}

func (k *key) place(id string) int {
	return slices.IndexFunc(k.commands, func(c command) bool { return c.task.ID == id })
}

// isAcknowledged reports whether a client was told that the action it asked for is on record.
func (k *key) isAcknowledged(place int) bool {
	return k.commands[place].schedules() &&
		slices.ContainsFunc(k.calls, func(c call) bool { return c.place == place && c.err == nil && c.answer.each[place] != "" })
}

// wasTold reports whether any answer said this of an action.
func (k *key) wasTold(place int, outcome string) bool {
	return slices.ContainsFunc(k.calls, func(c call) bool { return c.err == nil && c.answer.each[place] == outcome })
}

// mayHave reports whether a command with this verb was given that answer, or none.
func (k *key) mayHave(v verb, outcome string) bool {
	return slices.ContainsFunc(k.calls, func(c call) bool {
		return k.commands[c.place].verb == v && (c.inDoubt || c.err == nil && c.answer.outcome == outcome)
	})
}
