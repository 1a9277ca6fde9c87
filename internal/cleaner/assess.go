package cleaner

import (
	"context"

	"github.com/unless/unless/internal/cleaner/carry"
	"github.com/unless/unless/internal/eventlog"
)

// pastBytes is about what a carry adds to the record that it copies.
const pastBytes = 100

// need is what a timeline needs of its old records.
type need struct {
	// bytes is about what carrying it would write, and 0 if it needs nothing.
	bytes int64
	// settled is the part of bytes for actions whose retention is running.
	settled int64
	// last is the record that says so.
	last eventlog.Record
}

// assess finds what a timeline needs of its old records.
//
// A stale read is safe here, provided that it is no older than those records: a later state never points further back
// than an earlier one, and an expired action stays expired. The exception is an action with an undo, which a process
// with a slow clock could make live again. Such an action counts as needed until a write has forgotten it.
//
// A timeline that has expired is not read, which saves a request for nearly every key. Once the shard is known to have
// an unreadable record, every timeline is read, since that record may need the earlier ones of its timeline.
func assess(ctx context.Context, log *eventlog.Store, old carry.OldRecords) (need, error) {
	last := old[len(old)-1]
	if len(carry.Needed(log, old, last)) > 0 || log.HasUnreadable(last.Shard) {
		var err error
		last, err = log.ReadUncached(ctx, log.AddressOf(&last), last.Seq)
		if err != nil {
			return need{}, err
		}
	}
	found := need{last: last}
	found.last.Data = nil
	for _, c := range carry.Needed(log, old, last) {
		bytes := last.Size() + int64(len(c.Data)-len(last.Data)) + pastBytes
		if c.ID == "" {
			bytes = min(bytes, rewriteBytes(log, last))
		}
		if a, _ := last.Timeline.Action(c.ID); a.State.Settled() {
			found.settled += bytes
		}
		found.bytes += bytes
	}
	return found, nil
}

// rewriteBytes is about the size of a record that only writes a timeline again. That may be far
// smaller than the last one, as when no more than the tombstones of its actions are left.
func rewriteBytes(log *eventlog.Store, last eventlog.Record) int64 {
	rewritten := eventlog.Record{Timeline: last.Timeline.AsOf(log.Now(), log.Horizon())}
	rewritten.Marks = last.Marks
	return int64(rewritten.EncodedSize()) + pastBytes/2
}
