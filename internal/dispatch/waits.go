package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// Waits are the times before which nothing starts, because handlers have said that a service is busy.
// Each is zero if there is none, and may have passed.
type Waits struct {
	Kind    time.Time
	tenants map[hint.Tenant]time.Time
}

// OfTenant returns the wait of one tenant. Actions with no tenant share that of the empty name.
func (w Waits) OfTenant(name string) time.Time {
	if len(w.tenants) == 0 {
		return time.Time{}
	}
	return w.tenants[hint.TenantOf(name)]
}

// LastOfTenants returns the latest of the tenants' waits.
func (w Waits) LastOfTenants() (last time.Time) {
	for _, until := range w.tenants {
		if until.After(last) {
			last = until
		}
	}
	return last
}

// Waits reads those of a kind, whether or not this process handles it.
func (w *Worker) Waits(ctx context.Context, kind string) (Waits, error) {
	return ReadWaits(ctx, w.Namespace, kind)
}

// ReadWaits is [Worker.Waits] for a reader that has no worker.
func ReadWaits(ctx context.Context, ns *broker.Namespace, kind string) (waits Waits, err error) {
	handles := ns.Handles()
	controller := admission.Controller{Namespace: ns, Control: handles.Control}
	if waits.Kind, err = controller.StoredBusy(ctx, kind); err != nil {
		return Waits{}, err
	}
	waits.tenants, err = due.Stream{Namespace: ns, JS: handles.JS, Due: handles.Due}.BusyTenants(ctx, kind)
	return waits, err
}

// EndWaits ends those that hold back a tenant's actions of a kind: the tenant's own, and the whole kind's.
func (w *Worker) EndWaits(ctx context.Context, kind, tenant string) error {
	if _, err := w.EndTenantWait(ctx, kind, tenant); err != nil {
		return err
	}
	return w.setBusy(ctx, kind, time.Time{})
}

// EndTenantWait reports whether the tenant had a wait. Its rate still holds.
func (w *Worker) EndTenantWait(ctx context.Context, kind, tenant string) (ended bool, err error) {
	return w.due.EndBusy(ctx, kind, hint.TenantOf(tenant), w.Clock.Now())
}
