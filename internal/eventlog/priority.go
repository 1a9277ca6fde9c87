package eventlog

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/rules"
)

// A process that has just written a key has its last record, and writes again in one round trip. Any
// other needs two, a read and a write, so it can lose every race. A cancel that has lost one therefore asks
// all processes to hold back their other commands on that key until it is done. The request is a plain
// message: if it is lost or ignored, the cancel only takes longer, and the broker's condition still decides.

const (
	// nudgeYield has a mark and a timeline's name. One topic keeps a request and its end in order.
	nudgeYield           = "yield"
	yieldBegin, yieldEnd = "+", "-"
	// longestYield is how long a request holds, in case its process dies.
	longestYield = 250 * time.Millisecond
	// maxYields bounds the keys that are held back at one time.
	maxYields = 1024
	// eagerTries is how often a cancel tries again at once, before it backs off as other commands do.
	eagerTries = 16
)

func isUrgent(command rules.Command) bool {
	switch command.(type) {
	case rules.Cancel, rules.Erase, rules.Skip, rules.Pause:
		return true
	}
	return false
}

// yields has the timelines on which a cancel has asked for its turn.
type yields struct {
	// any spares the usual command the lock.
	any    atomic.Bool
	mu     sync.Mutex
	byName map[string]yield
}

type yield struct {
	until time.Time
	ended chan struct{}
}

func (y *yields) hear(nudge []byte) {
	if name, ok := strings.CutPrefix(string(nudge), yieldBegin); ok {
		y.begin(name)
	} else if name, ok := strings.CutPrefix(string(nudge), yieldEnd); ok {
		y.end(name)
	}
}

func (y *yields) begin(name string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(y.byName, func(_ string, old yield) bool { return now.After(old.until) })
	found, ok := y.byName[name]
	if !ok {
		if len(y.byName) >= maxYields {
			return
		}
		found.ended = make(chan struct{})
	}
	found.until = now.Add(longestYield)
	y.byName[name] = found
	y.any.Store(true)
}

func (y *yields) end(name string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if found, ok := y.byName[name]; ok {
		close(found.ended)
		delete(y.byName, name)
	}
	y.any.Store(len(y.byName) > 0)
}

// find returns the request that holds a command back, if there is one.
func (y *yields) find(name string, urgent bool) (found yield, held bool) {
	if !y.any.Load() || urgent {
		return found, false
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	found, held = y.byName[name]
	return found, held && time.Now().Before(found.until)
}

// wait lasts for one request at most, so that a stream of cancels cannot starve the other commands in turn.
func (y *yields) wait(ctx context.Context, name string, urgent bool) {
	found, held := y.find(name, urgent)
	if !held {
		return
	}
	select {
	case <-found.ended:
	case <-time.After(time.Until(found.until)):
	case <-ctx.Done():
	}
}
