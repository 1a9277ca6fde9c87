package scheduler

import (
	"github.com/unless/unless/internal/input"
)

// AllowPull lets workers in other programs claim the kind's actions over HTTP, through package server on this
// scheduler. Call it in place of [Kind.Handle]. An action starts only while such a worker is waiting for one.
//
// Each worker sets its own concurrency, so [Concurrency] is refused: use [FleetConcurrency] to
// limit them all together. The [Timeout] is that of any handler, but middleware does not run.
func (k *Kind[T]) AllowPull(options ...HandleOption) error {
	policy := defaultPolicy()
	policy.Pulled, policy.Concurrency = true, 0
	if err := applyOptions(&policy, options); err != nil {
		return err
	}
	if policy.Concurrency != 0 {
		return input.Refuse("concurrency", "is up to each worker that pulls; to limit them all together, use fleet_concurrency")
	}
	return k.scheduler.engine().Worker.Handle(k.name, policy)
}
