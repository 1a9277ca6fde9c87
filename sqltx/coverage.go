package sqltx

import (
	"sync"

	"github.com/unless/unless/internal/command"
)

// maxSeenKinds bounds the kinds that are learnt from rows. Beyond it, every kind is covered.
const maxSeenKinds = 4096

// coverage has the kinds that an outbox can cancel, as far as this process can tell. Its zero value covers every kind.
type coverage struct {
	mu    sync.RWMutex
	kinds map[string]bool
	// bound says that the program has named a kind. One that names none may only handle what other programs write.
	bound bool
	// all says that some row was for every kind.
	all bool
}

func (c *coverage) covers(kind string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return !c.bound || c.all || c.kinds[kind]
}

func (c *coverage) bind(kind string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bound = true
	c.add(kind)
}

// see covers the kind of a row. A cancel-all or an erase-all that names none is for every kind.
func (c *coverage) see(row *command.Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if row.Kind == "" || len(c.kinds) >= maxSeenKinds {
		c.all = true
		return
	}
	c.add(row.Kind)
}

func (c *coverage) add(kind string) {
	if c.kinds == nil {
		c.kinds = make(map[string]bool)
	}
	c.kinds[kind] = true
}
