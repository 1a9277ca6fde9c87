package rules

import (
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// A key belongs to a tenant while it has that tenant's live or parked action, series or seal.
// A command that names another tenant is refused.
// Afterwards the key still remembers settled actions and cancels of its former tenant, and data of format 2 may have
// keys that two tenants share. So a command also neither changes nor shows what is another tenant's.

// tenantOf returns the tenant that a command names, if any.
func tenantOf(command Command) string {
	switch c := command.(type) {
	case Schedule:
		return c.Tenant
	case Cancel:
		return c.Tenant
	case Reschedule:
		return c.Tenant
	case Update:
		return c.Tenant
	case Retry:
		return c.Tenant
	case Compensate:
		return c.Tenant
	case Erase:
		return c.Tenant
	case Skip:
		return c.Tenant
	case Pause:
		return c.Tenant
	}
	return ""
}

// OtherTenants reports whether two tenants are both named, and differ.
func OtherTenants(a, b string) bool { return a != "" && b != "" && a != b }

// owners returns the tenants to which the key belongs.
func (t *Timeline) owners() []string {
	var tenants []string
	for i := range t.Entries {
		if e := &t.Entries[i]; !e.State.Settled() {
			tenants = append(tenants, e.Tenant)
		}
	}
	if t.keepsSeries() {
		tenants = append(tenants, t.Series.Tenant)
	}
	for _, c := range t.Cancels {
		if c.Seal {
			tenants = append(tenants, c.Tenant)
		}
	}
	slices.Sort(tenants)
	return slices.DeleteFunc(slices.Compact(tenants), func(tenant string) bool { return tenant == "" })
}

// keepsSeries reports whether the key has a series that goes on, or that a seal keeps ended.
func (t *Timeline) keepsSeries() bool { return t.Series.open() || t.seriesIsSealed() }

// checkOwner refuses a command whose tenant the key does not belong to.
func (d *decider) checkOwner(command Command) error {
	if d.tenant == "" {
		return nil
	}
	t := &d.Timeline
	if owners := t.owners(); len(owners) > 0 && !slices.Contains(owners, d.tenant) {
		return d.refuseTenant()
	}
	// Even a key that two tenants share has only one series.
	if isAboutSeries(command) && t.keepsSeries() && OtherTenants(d.tenant, t.Series.Tenant) {
		return d.refuseTenant()
	}
	return nil
}

func isAboutSeries(command Command) bool {
	switch c := command.(type) {
	case Skip:
		return true
	case Pause:
		return c.isOfSeries()
	case Schedule:
		return c.When.repeats
	}
	return false
}

// checkAnswers refuses a decision that rests on another tenant's action, such as one with the same id or business key.
func (d *decider) checkAnswers() error {
	if d.tenant == "" {
		return nil
	}
	for _, answer := range d.Answers {
		if OtherTenants(d.tenant, answer.Action.Tenant) {
			return d.refuseTenant()
		}
	}
	foreign := func(a action.Action) bool { return OtherTenants(d.tenant, a.Tenant) }
	if slices.ContainsFunc(d.Replaced, foreign) || OtherTenants(d.tenant, d.Series.Tenant) {
		return d.refuseTenant()
	}
	return nil
}

func (d *decider) refuseTenant() error {
	return input.Refuse("tenant",
		"%q cannot use this key, which belongs to another tenant; put the tenant in the key, as in %q",
		d.tenant, d.tenant+"/"+d.Timeline.Key)
}

// sees reports whether the command may be about an action.
func (d *decider) sees(e *entry) bool { return !OtherTenants(d.tenant, e.Tenant) }

// tenantOfSeal returns the tenant for which a seal that names none keeps the key.
// Without it, another tenant's schedule would be cancelled, where it ought to be refused.
func (t *Timeline) tenantOfSeal() string {
	switch owners := t.owners(); {
	case len(owners) == 1:
		return owners[0]
	case len(owners) > 1:
		return ""
	}
	if e := t.latest(func(*entry) bool { return true }); e != nil {
		return e.Tenant
	}
	return ""
}
