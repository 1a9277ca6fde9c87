package projections

import (
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/store"
)

// engine gives the namespace and the clock behind a store, which its users do not get.
func engine(s *eventstore.Store) *store.Store { return (*store.Store)(s) }
