package loss

import (
	"cmp"
	"context"
)

// Held reports whether a shard is held. It looks for no new evidence, and works in a process that is not running.
func (d *Detector) Held(ctx context.Context, number int) (bool, error) {
	sh := d.shards[number]
	if known, held := sh.known(); known {
		return held != nil, nil
	}
	stored, _, err := sh.load(ctx)
	return cmp.Or(stored.Hold.err(), stored.restoredErr(), stored.closedErr()) != nil, err
}
