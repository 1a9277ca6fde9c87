package loss

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
)

const (
	// maxDeleted is the longest list of deleted records that is asked for, other than for the broker's report.
	maxDeleted = 100_000
	// metaTornBytes is set by the embedded broker: so many bytes at the log's end are of a write that was never acknowledged, or never synced.
	metaTornBytes = "unless.torn_bytes"
)

// Extent is the part of a timekeeper's checkpoint that says what the log once had.
type Extent struct {
	// Seen is the last record that was read, and SeenAt the broker's time on it.
	Seen   uint64 `json:"seen"`
	SeenAt int64  `json:"seen_at"`
	// WholeFrom is the sequence from which a record can be gone only by a cut or an erase. Before it,
	// the first release may have deleted some, or a loss was accepted. It is 0 if that is not known.
	WholeFrom uint64 `json:"whole_from,omitempty"`
}

// extent takes a value that it cannot read as no extent.
func (sh *shard) extent(ctx context.Context, from jetstream.KeyValue, key string) (m Extent, err error) {
	value, _, err := sh.read(ctx, from, key)
	if err != nil {
		return m, fmt.Errorf("read key %s of bucket %s: %w", key, from.Bucket(), err)
	}
	if json.Unmarshal(value, &m) != nil {
		return Extent{}, nil
	}
	return m, nil
}

func (sh *shard) checkpoint(ctx context.Context) (Extent, error) {
	return sh.extent(ctx, sh.Checkpoints, broker.CheckpointKey(sh.number))
}

// lostEnd finds a log that no longer has a record that it once had at its end. The log is read last, so that it cannot seem behind.
func (sh *shard) lostEnd(ctx context.Context) (*evidence, error) {
	checkpoint, err := sh.checkpoint(ctx)
	extents := []Extent{checkpoint}
	if err == nil && sh.mayLoseLastSecond() {
		var synced Extent
		synced, err = sh.extent(ctx, sh.Control, sh.key("synced"))
		extents = append(extents, synced)
	}
	if err != nil {
		return nil, err
	}
	sightings := sh.sightings()
	info, err := sh.ns.LogInfo(ctx, sh.number)
	if err != nil {
		return nil, err
	}
	for _, m := range extents {
		// Records may have been written after the extent, up to the moment of the loss.
		found := &evidence{hold: hold{To: info.TimeStamp}}
		if m.Seen > info.State.LastSeq {
			found.Cause = fmt.Sprintf("it ends at record %d, and once reached %d", info.State.LastSeq, m.Seen)
			found.From, err = sh.lastTimeBefore(ctx, info.State.FirstSeq, info.State.LastSeq+1, time.Unix(0, m.SeenAt))
			return found, err
		}
		if m.SeenAt == 0 {
			continue
		}
		// A log that lost its end uses those sequences again.
		msg, err := sh.get(ctx, m.Seen)
		if err != nil {
			return nil, err
		}
		if msg != nil && msg.Time.UnixNano() != m.SeenAt {
			found.Cause, found.To = fmt.Sprintf("it has another record where it once had number %d", m.Seen), msg.Time
			found.From, err = sh.lastTimeBefore(ctx, info.State.FirstSeq, m.Seen, time.Unix(0, m.SeenAt))
			return found, err
		}
	}
	return sh.lostSighting(ctx, sightings, info)
}

func (sh *shard) get(ctx context.Context, seq uint64) (*jetstream.RawStreamMsg, error) {
	return broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return sh.log.GetMsg(ctx, seq)
	})
}

// lastTimeBefore returns the time of the last record in a range of sequences that was stored before t, or the zero time.
func (sh *shard) lastTimeBefore(ctx context.Context, first, end uint64, t time.Time) (found time.Time, err error) {
	for first < end {
		middle := first + (end-first)/2
		msg, err := broker.Next(ctx, sh.log, ">", middle)
		switch {
		case err != nil:
			return found, err
		case msg != nil && msg.Sequence < end && msg.Time.Before(t):
			found, first = msg.Time, msg.Sequence+1
		default:
			end = middle
		}
	}
	return found, nil
}

// takeReport asks the broker what it has lost. A replica's loss is no loss, as it gets the records again from the others.
func (sh *shard) takeReport(ctx context.Context) error {
	if sh.log.CachedInfo().Config.Replicas > 1 {
		return nil
	}
	info, err := sh.ns.Details(ctx, sh.log)
	if err != nil {
		return err
	}
	lost := broker.LostBytes(info)
	if lost == 0 || strconv.FormatUint(lost, 10) == info.Config.Metadata[metaTornBytes] {
		return sh.update(ctx, func(r *holdState) bool {
			known := r.ReportedBytes != 0
			r.ReportedBytes = 0
			return known
		})
	}
	// The report seldom names the records. They were in a gap, or at what was then the end, which is after all that still fits the checkpoint.
	checkpoint, err := sh.checkpoint(ctx)
	if err != nil {
		return err
	}
	end, before := info.State.LastSeq+1, time.Unix(0, checkpoint.SeenAt+1)
	if named := slices.Concat(info.State.Lost.Msgs, info.State.Deleted); len(named) > 0 {
		end = slices.Min(named)
	}
	found := evidence{hold: hold{Cause: fmt.Sprintf("the broker says that it has lost %d bytes", lost), To: info.TimeStamp}, reportedBytes: lost}
	if found.From, err = sh.lastTimeBefore(ctx, info.State.FirstSeq, end, before); err != nil {
		return err
	}
	return sh.hold(ctx, found, nil)
}

// CheckGap looks at sequences that a reader of the log did not get. A deleted record is no loss,
// but the broker also passes over one that is damaged, and goes on counting it. It returns [ErrHeld] if the shard is held.
func (d *Detector) CheckGap(ctx context.Context, number int, first, last uint64) error {
	sh := d.shards[number]
	if err := sh.confirm(ctx, func(ctx context.Context) (*evidence, error) { return sh.unreadable(ctx, first, last) }); err != nil {
		return err
	}
	return d.Allow(ctx, number)
}

func (sh *shard) unreadable(ctx context.Context, first, last uint64) (*evidence, error) {
	if sh.knownRemoved(first, last) {
		return nil, nil
	}
	counted := func() (seq uint64, _ *jetstream.StreamInfo, err error) {
		reconnects := sh.Conn.Stats().Reconnects
		info, err := sh.ns.LogInfo(ctx, sh.number)
		if err != nil || info.State.FirstSeq > last || info.State.NumDeleted > maxDeleted {
			return 0, nil, err
		}
		if info.State.NumDeleted > 0 {
			if info, err = sh.ns.Details(ctx, sh.log); err != nil {
				return 0, nil, err
			}
		}
		sh.noteRemovals(info.State, reconnects)
		for seq := max(first, info.State.FirstSeq); seq <= min(last, info.State.LastSeq); seq++ {
			if _, deleted := slices.BinarySearch(info.State.Deleted, seq); !deleted {
				return seq, info, nil
			}
		}
		return 0, nil, nil
	}
	seq, _, err := counted()
	if seq == 0 || err != nil {
		return nil, err
	}
	if msg, err := sh.get(ctx, seq); err != nil || msg != nil {
		if err == nil {
			err = fmt.Errorf("record %d of shard %d was not delivered, though it can be read", seq, sh.number)
		}
		return nil, err
	}
	// It may have been erased or cut between those two answers.
	still, info, err := counted()
	if still != seq || err != nil {
		return nil, err
	}
	return sh.around(ctx, info, seq, last, fmt.Sprintf("record %d cannot be read", seq))
}

// around returns the evidence of missing records, with the times of their neighbours.
func (sh *shard) around(ctx context.Context, info *jetstream.StreamInfo, first, last uint64, cause string) (*evidence, error) {
	found := &evidence{hold: hold{Cause: cause, To: info.TimeStamp}, missing: [2]uint64{first, last}}
	next, err := broker.Next(ctx, sh.log, ">", last+1)
	if err != nil {
		return nil, err
	}
	if next != nil {
		found.To = next.Time
	}
	found.From, err = sh.lastTimeBefore(ctx, info.State.FirstSeq, first, info.TimeStamp)
	return found, err
}

// CheckHint looks at a hint's record, when its timeline has neither that record nor a later one. Explained
// reports whether a cut or an erase has removed it after all. It returns [ErrHeld] if the shard is held.
func (d *Detector) CheckHint(ctx context.Context, number int, seq uint64, explained func(context.Context) (bool, error)) error {
	sh := d.shards[number]
	if err := sh.confirm(ctx, func(ctx context.Context) (*evidence, error) {
		checkpoint, err := sh.checkpoint(ctx)
		if err != nil || checkpoint.WholeFrom == 0 || seq < checkpoint.WholeFrom || seq > checkpoint.Seen {
			return nil, err
		}
		if msg, err := sh.get(ctx, seq); err != nil || msg != nil {
			return nil, err
		}
		// This is asked after the record, as a floor is raised, and an erase recorded, before any record goes.
		if harmless, err := explained(ctx); err != nil || harmless {
			return nil, err
		}
		info, err := sh.ns.LogInfo(ctx, sh.number)
		if err != nil || seq > info.State.LastSeq {
			return nil, err
		}
		return sh.around(ctx, info, seq, seq, fmt.Sprintf("a timer names record %d, which is gone", seq))
	}); err != nil {
		return err
	}
	return d.Allow(ctx, number)
}

// Accepted reports whether a record is known to be missing.
func (d *Detector) Accepted(ctx context.Context, number int, seq uint64) (bool, error) {
	stored, _, err := d.shards[number].load(ctx)
	return stored.knows(seq), err
}
