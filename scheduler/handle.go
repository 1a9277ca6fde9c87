package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

const (
	defaultConcurrency = 32
	maxConcurrency     = 100_000
	maxPlaces          = 4096
	defaultAttempts    = 25
	defaultTimeout     = time.Minute
	defaultMinBackoff  = time.Second
	defaultMaxBackoff  = 6 * time.Hour
)

// UnlimitedAttempts is a value for [MaxAttempts].
const UnlimitedAttempts = -1

// Handler runs one attempt of an action. If it returns nil, the action is
// completed. After an error, a panic or a timeout it is retried, unless the error
// is [Permanent]; see also [Snooze].
//
// It may run again after a crash, even if it had done its work. So make its
// effect idempotent on [Job.BusinessKey].
type Handler[T any] func(ctx context.Context, job *Job[T]) error

// Handle sets this process's handler for the kind. It may be called before or
// during [Scheduler.Run], once for each kind. A namespace can handle 2,000 kinds.
func (k *Kind[T]) Handle(handler Handler[T], options ...HandleOption) error {
	return k.handle(handler.untyped(), nil, options)
}

// HandleWithUndo is [Kind.Handle] for actions that can be undone. The undo runs,
// and is retried like a handler, when a cancel that was issued in time arrives
// after the start, when [Kind.Compensate] asks for it, and when the action fails
// for good or is aborted. It must cope with a handler that did only part of its work, or none.
func (k *Kind[T]) HandleWithUndo(handler, undo Handler[T], options ...HandleOption) error {
	if undo == nil {
		return input.Refuse("undo", "is nil")
	}
	return k.handle(handler.untyped(), undo.untyped(), options)
}

func (k *Kind[T]) handle(handler, undo attempt.Handler, options []HandleOption) error {
	if handler == nil {
		return input.Refuse("handler", "is nil")
	}
	policy := defaultPolicy()
	policy.Do, policy.Undo, policy.Terms.Undoable, policy.Middleware = handler, undo, undo != nil, &k.scheduler.engine().Middleware
	if err := applyOptions(&policy, options); err != nil {
		return err
	}
	return k.scheduler.engine().Worker.Handle(k.name, policy)
}

func defaultPolicy() (policy dispatch.Policy) {
	policy.Terms = rules.Start{MaxAttempts: defaultAttempts, MinBackoff: defaultMinBackoff, MaxBackoff: defaultMaxBackoff}
	policy.Concurrency, policy.Timeout = defaultConcurrency, defaultTimeout
	return policy
}

func applyOptions(policy *dispatch.Policy, options []HandleOption) error {
	for _, option := range options {
		if option.apply == nil {
			continue
		}
		if err := option.apply(policy); err != nil {
			return err
		}
	}
	return nil
}

func (h Handler[T]) untyped() attempt.Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, running *attempt.Running) error {
		job := newJob[T](running)
		switch err := command.DecodePayload(running.Payload, &job.Payload); {
		case err != nil && job.Items > 0:
			return fmt.Errorf("%w; the action is a digest, so its kind needs HandleDigest", err)
		case err != nil:
			return err
		}
		return h(ctx, job)
	}
}

func newJob[T any](running *attempt.Running) *Job[T] {
	return &Job[T]{Action: running.Action, attempt: running, progress: running.Progress, output: running.Output}
}

// HandleOption is an option of [Kind.Handle], [Kind.HandleWithUndo]
// and [Kind.AllowPull]. Its zero value changes nothing.
type HandleOption struct {
	apply func(policy *dispatch.Policy) error
}

// Concurrency is how many of the kind's handlers this process runs at once. The default is 32.
func Concurrency(n int) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.Concurrency = n
		if n < 1 || n > maxConcurrency {
			return input.Refuse("concurrency", "must be 1 to %d, not %d", maxConcurrency, n)
		}
		return nil
	}}
}

// MaxAttempts is how often an action is tried before it is parked as failed: 25
// by default, or [UnlimitedAttempts]. A snooze or a shutdown uses up no attempt; a worker that dies does.
func MaxAttempts(n int) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.Terms.MaxAttempts = max(n, 0)
		if n < 1 && n != UnlimitedAttempts {
			return input.Refuse("max_attempts", "must be at least 1, or unlimited, not %d", n)
		}
		return nil
	}}
}

// Backoff is the wait after a failed attempt. It doubles from minimum to maximum,
// less up to a tenth at random. The default is from 1 second to 6 hours.
func Backoff(minimum, maximum time.Duration) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.Terms.MinBackoff, p.Terms.MaxBackoff = minimum, maximum
		if minimum <= 0 || maximum < minimum {
			return input.Refuse("backoff", "must start above 0 and not shrink, unlike %s to %s", minimum, maximum)
		}
		return nil
	}}
}

// Timeout ends a handler's context after d: 1 minute by default, or never if d
// is 0. A handler that carries on regardless loses its lease.
func Timeout(d time.Duration) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.Timeout = d
		if d < 0 {
			return input.Refuse("timeout", "must not be negative")
		}
		return nil
	}}
}

// Rate limits the kind to n starts per period across all processes, retries
// included. Starts are evenly spaced, and being idle stores up no burst.
// Give every process the same rate.
func Rate(n int, per time.Duration) HandleOption {
	return HandleOption{func(p *dispatch.Policy) (err error) {
		p.Interval, err = rateInterval("rate", n, per)
		return err
	}}
}

// SharedRate is a [Rate] that all kinds with this name share, such as those that call one API.
// A kind may have one shared rate, and a Rate of its own beside it. Both then hold.
func SharedRate(name string, n int, per time.Duration) HandleOption {
	return HandleOption{func(p *dispatch.Policy) (err error) {
		if err := input.ValidateName("rate name", name); err != nil {
			return err
		}
		if p.SharedRate != "" && p.SharedRate != name {
			return input.Refuse("rate name", "is given as both %q and %q, but a kind can share only one rate", p.SharedRate, name)
		}
		p.SharedRate = name
		p.SharedInterval, err = rateInterval("rate", n, per)
		return err
	}}
}

// FleetConcurrency is how many of the kind's handlers run at once in all processes together, from 1 to 4,096.
// The actions of a worker that has died count until their leases run out. Give every process the same limit.
func FleetConcurrency(n int) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.FleetConcurrency = n
		return checkPlaces("fleet_concurrency", n)
	}}
}

// TenantConcurrency is a [FleetConcurrency] for each [Tenant]. The actions with no tenant count as one.
// A tenant that is at its limit holds back no other.
func TenantConcurrency(n int) HandleOption {
	return HandleOption{func(p *dispatch.Policy) error {
		p.TenantConcurrency = n
		return checkPlaces("tenant_concurrency", n)
	}}
}

// TenantRate is a [Rate] for each [Tenant]. The actions with no tenant count as one. The
// kind's other rates apply as well. A tenant that is at its limit holds back no other.
func TenantRate(n int, per time.Duration) HandleOption {
	return HandleOption{func(p *dispatch.Policy) (err error) {
		p.TenantInterval, err = rateInterval("tenant_rate", n, per)
		return err
	}}
}

func checkPlaces(field string, n int) error {
	if n < 1 || n > maxPlaces {
		return input.Refuse(field, "must be 1 to %d, not %d", maxPlaces, n)
	}
	return nil
}

func rateInterval(field string, n int, per time.Duration) (time.Duration, error) {
	const year = 365 * 24 * time.Hour
	if n < 1 || per > year || per/time.Duration(n) < time.Microsecond {
		return 0, input.Refuse(field, "must be between one a year and a million a second, not %d per %s", n, per)
	}
	return (per + time.Duration(n) - 1) / time.Duration(n), nil
}
