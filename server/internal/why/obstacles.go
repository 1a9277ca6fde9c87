package why

import (
	"fmt"
	"math"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// Obstacles is what may keep the actions of one kind from starting.
type Obstacles struct {
	Kind              string
	Paused, Unhandled bool
	// KindWait is the end of the kind's Retry-After. TenantWait gives that of a tenant's.
	KindWait   time.Time
	TenantWait func(tenant string) time.Time
	Limits     broker.KindLimits
}

// Log is what may keep one action from starting, whatever its kind.
type Log struct {
	// Held says that its shard is held, and Full that the storage has no room for its next attempt.
	Held, Full bool
}

// Unknown is for an action that is due when the obstacles cannot be read.
func Unknown() *wire.Why {
	return say(wire.CauseUnknown, "It is due, and the broker cannot be asked what holds it up.")
}

// Of returns what keeps all of a tenant's actions from starting, or nil. Those with no tenant have the empty one.
// Only a first attempt waits for a source.
func (o Obstacles) Of(tenant string, firstAttempt bool, now time.Time) *wire.Why {
	var tenantWait time.Time
	if o.TenantWait != nil {
		tenantWait = o.TenantWait(tenant)
	}
	const asked = "A service has asked for a wait (Retry-After), so no action of %s starts until %s."
	switch {
	case o.Paused:
		return say(wire.CausePaused, "The kind %s is paused.", o.Kind)
	case o.Unhandled:
		return say(wire.CauseUnhandled, "No process handles the kind %s.", o.Kind)
	case tenantWait.After(now) && tenantWait.After(o.KindWait) && tenant == "":
		return say(wire.CauseRetryAfter, asked, "the kind "+o.Kind+" that has no tenant", instant(tenantWait))
	case tenantWait.After(now) && tenantWait.After(o.KindWait):
		return say(wire.CauseRetryAfter, asked, "this tenant in the kind "+o.Kind, instant(tenantWait))
	case o.KindWait.After(now):
		return say(wire.CauseRetryAfter, asked, "the kind "+o.Kind, instant(o.KindWait))
	case firstAttempt && o.Limits.Source != "":
		return say(wire.CauseSource, "No first attempt starts until %s has been read, since that may have a cancel.",
			o.Limits.Source)
	}
	return nil
}

// Explain is for an action that is due. Of several causes, it gives one that does not pass by itself.
func (o Obstacles) Explain(a wire.Action, standing rules.Standing, log Log, now time.Time) *wire.Why {
	obstacle := o.Of(a.Tenant, a.State == action.StateWaiting, now)
	switch {
	case log.Held:
		return held()
	case obstacle != nil:
		return obstacle
	case standing.Behind:
		return behind()
	case log.Full:
		return say(wire.CauseStorageFull, "It is due, and waits for room in the storage, which is nearly full.")
	}
	return o.turn()
}

// turn does not blame a limit while every slot runs a handler, since more workers would then help.
func (o Obstacles) turn() *wire.Why {
	const waits = "It is due, and waits for its turn under "
	limits := o.Limits
	onlyRates := limits.Spare && !limits.Concurrency
	switch {
	case limits.Throttled, onlyRates && limits.Interval >= limits.TenantInterval:
		return say(wire.CauseRate, waits+"the kind's rate of %s.", rate(limits.Interval))
	case onlyRates:
		return say(wire.CauseRate, waits+"the rate of %s for each tenant.", rate(limits.TenantInterval))
	case limits.Spare && limits.TenantInterval > 0:
		return say(wire.CauseRate, waits+"the rate of %s for each tenant, and the limit on concurrency.",
			rate(limits.TenantInterval))
	case limits.Spare:
		return say(wire.CauseConcurrency, waits+"the kind's limit on concurrency.")
	}
	return say(wire.CauseBacklog, "It is due, and waits for a free worker.")
}

func rate(interval time.Duration) string {
	if interval < time.Second {
		return fmt.Sprintf("%g starts a second", math.Round(10/interval.Seconds())/10)
	}
	return "one start every " + wire.Duration(interval.Round(time.Millisecond)).String()
}

func held() *wire.Why {
	return say(wire.CauseHeld, "Its shard is held, so nothing starts there until an operator runs \"unless repair\".")
}

func behind() *wire.Why {
	return say(wire.CauseEarlierAction, "It waits for an earlier action of its key, since those run one at a time.")
}
