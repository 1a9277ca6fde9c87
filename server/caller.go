package server

import (
	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/wire"
)

// showCaller returns nil for a caller who may do everything.
func showCaller(g access.Grant) *wire.Caller {
	if g.HasAny(access.Admin) && !g.Limited() {
		return nil
	}
	caller := &wire.Caller{Token: g.Name, Kinds: g.Kinds}
	for _, role := range []access.Role{access.Read, access.Schedule, access.Work, access.Admin} {
		if g.HasAny(role) {
			caller.Roles = append(caller.Roles, string(role))
		}
	}
	return caller
}
