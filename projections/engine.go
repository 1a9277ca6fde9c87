package projections

import (
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

// engine gives the namespace and the clock behind a store, which its users do not get.
func engine(s *eventstore.Store) *eventlog.Store { return (*eventlog.Store)(s) }
