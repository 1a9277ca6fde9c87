package embedded

import (
	"context"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A leader that is cut off goes on adding entries to its Raft log, which the next leader never has. When it is back,
// the server takes off only one such entry for each request to catch up. It often sends the next request to an inbox
// that ignores it, and asks again only after two seconds. A partition of ten seconds thus leaves a busy stream with
// two copies for minutes. So the node ends those waits early. That changes when the server asks, and nothing else.
const (
	lookAtLogsEvery = 250 * time.Millisecond
	// While a log shrinks, the node looks more often.
	lookAtShrinkingLogsEvery = 10 * time.Millisecond
	shrinkingEndsAfter       = 3 * time.Second
)

// rewind is what the node has seen of one Raft log.
type rewind struct {
	index    uint64
	shrankAt time.Time
	// mayHurry allows one hurry for each time that the log has shrunk, so a catch-up that is merely slow gets its time.
	mayHurry bool
}

// look notes the log's last index, and reports whether a catch-up that now stands still is to be hurried.
func (r *rewind) look(index uint64, now time.Time) (hurry bool) {
	before := r.index
	r.index = index
	switch {
	case index < before:
		r.shrankAt, r.mayHurry = now, true
	case index > before:
		r.mayHurry = false
	}
	return index == before && r.mayHurry
}

// hurryRejoins runs until the context ends. It returns an error if the server is not as it expects.
func hurryRejoins(ctx context.Context, srv *server.Server) error {
	rewinds := map[string]rewind{}
	for wait := lookAtLogsEvery; pause(ctx, wait) == nil; {
		groups, err := findRaftGroups(srv)
		if err != nil {
			return err
		}
		wait = lookAtLogsEvery
		seen := make(map[string]rewind, len(groups))
		for name, group := range groups {
			r := rewinds[name]
			index, _, _ := group.Progress()
			if r.look(index, time.Now()) {
				hurried, err := expireCatchUp(group)
				if err != nil {
					return err
				}
				r.mayHurry = !hurried
			}
			if time.Since(r.shrankAt) < shrinkingEndsAfter {
				wait = lookAtShrinkingLogsEvery
			}
			seen[name] = r
		}
		rewinds = seen
	}
	return nil
}
