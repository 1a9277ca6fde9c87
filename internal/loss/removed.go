package loss

import (
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// removalsLast is how long an answer is used again. A log that is put back to an older copy uses its sequences anew.
const removalsLast = 10 * time.Second

// removals is what the broker last said was cut or deleted. A reader that is behind meets a gap for each erased record.
// If it asked about each, a busy cluster could answer more slowly than keys are erased, and the reader would never catch up.
type removals struct {
	first uint64
	// deleted is in order.
	deleted    []uint64
	askedAt    time.Time
	reconnects uint64
}

// noteRemovals takes the broker's information with its deleted sequences.
func (sh *shard) noteRemovals(state jetstream.StreamState, reconnects uint64) {
	sh.removals.Store(&removals{first: state.FirstSeq, deleted: state.Deleted, askedAt: time.Now(), reconnects: reconnects})
}

// knownRemoved reports whether a recent answer explains every sequence of a gap.
func (sh *shard) knownRemoved(first, last uint64) bool {
	known := sh.removals.Load()
	if known == nil || time.Since(known.askedAt) > removalsLast || known.reconnects != sh.Conn.Stats().Reconnects {
		return false
	}
	for seq := max(first, known.first); seq <= last; seq++ {
		if _, deleted := slices.BinarySearch(known.deleted, seq); !deleted {
			return false
		}
	}
	return true
}
