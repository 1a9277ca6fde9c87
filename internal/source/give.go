package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	keysAtOnce       = 1000
	operationsAtOnce = 32
	// longestLead is how far ahead a stamp may be for its command to wait for that time. A clock that is further
	// ahead is wrong, and its actions would fire late.
	longestLead = 10 * time.Minute
	// likelySkew allows for a time that was rounded to the second, from a clock that is a little off.
	likelySkew = 3 * time.Second
)

var (
	errStale = errors.New("stale: nothing was scheduled, because the stamp is older than the retention, " +
		"an erase or what the key remembers, or the series has no occurrence left")
	errStalePause = errors.New("stale: the countdown was not changed, because the stamp is older than the retention, " +
		"an erase or what the key remembers")
	errNotTried = errors.New("unless: not tried, because an earlier command got no answer")
)

// Result is what came of one command.
type Result struct {
	Decision rules.Decision
	// Err without SetAside says that the command is to be given again.
	Err      error
	SetAside bool
}

// unanswered reports whether the command may yet win: the broker is away, and has neither taken nor refused it.
func (r Result) unanswered() bool {
	for _, silence := range [...]error{
		eventlog.ErrUnknownOutcome, context.DeadlineExceeded, context.Canceled,
		nats.ErrConnectionClosed, broker.ErrClosed, errNotTried,
	} {
		if errors.Is(r.Err, silence) {
			return true
		}
	}
	return false
}

// delivery is a command with room for its result.
type delivery struct {
	command.Command
	result *Result
}

// giveAll gives the cancel-alls first, so that no schedule which they cover can start before them.
// It then gives different keys' commands side by side, and each key's in the order that arrange leaves them in.
func (c Config) giveAll(ctx context.Context, deliveries []delivery, arrange func(lane []delivery)) {
	type address struct{ kind, key string }
	var operations [][]delivery
	var lanes [][]delivery
	laneOf := map[address]int{}
	for _, d := range deliveries {
		*d.result = Result{Err: errNotTried}
		if d.Operation.SelectsMany() {
			operations = append(operations, []delivery{d})
			continue
		}
		at := address{d.Kind, d.Key}
		if _, known := laneOf[at]; !known {
			laneOf[at] = len(lanes)
			lanes = append(lanes, nil)
		}
		lanes[laneOf[at]] = append(lanes[laneOf[at]], d)
	}
	for _, lane := range lanes {
		arrange(lane)
	}
	if c.giveLanes(ctx, operations, operationsAtOnce) == nil {
		_ = c.giveLanes(ctx, lanes, keysAtOnce)
	}
}

func keepOrder([]delivery) {}

// giveLanes stops at the first command that gets no answer, or an outage would be waited for once by each.
func (c Config) giveLanes(ctx context.Context, lanes [][]delivery, atOnce int) error {
	group, answering := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, lane := range lanes {
		group.Go(func() error {
			for _, d := range lane {
				if err := answering.Err(); err != nil {
					return err
				}
				*d.result = c.give(ctx, d.Command)
				if d.result.unanswered() {
					return d.result.Err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (c Config) give(ctx context.Context, given command.Command) Result {
	decision, err := c.Execute(ctx, given)
	switch {
	case err != nil:
		return Result{Err: err, SetAside: c.isHopeless(given, err)}
	case decision.Outcome == action.Stale && given.PauseOf == rules.OfCountdown:
		return Result{Decision: decision, Err: errStalePause, SetAside: true}
	case decision.Outcome == action.Stale:
		return Result{Decision: decision, Err: errStale, SetAside: true}
	case decision.Outcome == action.TooLate:
		c.Namespace.Logger.InfoContext(ctx, "an event's "+string(given.Operation)+" came too late",
			"kind", given.Kind, "key", given.Key, "issued_at", given.IssuedAt)
	case given.Operation == command.Cancel && sparesNarrowly(given, decision):
		c.Namespace.Logger.WarnContext(ctx, "an event's cancel spared an action that was stamped just after it; "+
			"if the senders' clocks differ, give the cancel a seal", "kind", given.Kind, "key", given.Key, "issued_at", given.IssuedAt)
	}
	return Result{Decision: decision}
}

// sparesNarrowly reports whether a cancel that came after its key's action changed nothing, for a difference that clocks could explain.
func sparesNarrowly(cancel command.Command, decision rules.Decision) bool {
	return decision.Outcome == action.Registered && slices.ContainsFunc(decision.Spared, func(spared action.Action) bool {
		return cancel.ID == "" && spared.IssuedAt.Sub(cancel.IssuedAt) < likelySkew
	})
}

// isHopeless tells a command that is wrong in itself from one that met a full key, full storage or the like.
func (c Config) isHopeless(given command.Command, err error) bool {
	refusal, ok := errors.AsType[*action.InputError](err)
	if !ok {
		return false
	}
	if refusal.Field == "tenant" {
		return true // Tried again, it would take effect at some later day, when the other tenant has let the key go.
	}
	now := c.Clock.Now()
	if lead := given.IssuedAt.Sub(now); lead > 0 && lead <= longestLead {
		now = given.IssuedAt
	}
	_, err = given.Check(now)
	return err != nil
}
