package loss

import "context"

// IsOnlyClosed reports whether a final backup is the one reason for which a shard is held, so that it lacks no record.
func (d *Detector) IsOnlyClosed(ctx context.Context, number int) (bool, error) {
	stored, _, err := d.shards[number].load(ctx)
	return stored.closedErr() != nil && stored.restoredErr() == nil && stored.Hold.err() == nil, err
}
