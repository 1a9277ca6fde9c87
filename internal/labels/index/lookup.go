package index

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

// lookupTries bounds the lookups that a restart of the broker or a rebuild interrupts.
const lookupTries = 12

var (
	errRebuilt = errors.New("the index was rebuilt meanwhile")
	errEnough  = errors.New("enough was read")
)

// Found is an entry, with the cursor from which a lookup goes on after it.
type Found struct {
	Entry
	After rules.Cursor
}

// Query asks for the first Limit records with a label that lie after From in its shard, and not after End.
type Query struct {
	Label rules.Label
	// Kind is empty for all kinds.
	Kind  string
	From  rules.Cursor
	End   uint64
	Limit int
}

// Lookup returns the records in the order of the log. It returns fewer than the limit only if there are no more. Some may
// have been cut or erased since. It needs no timekeeper, but without one it reads the header of every record.
func (x *Index) Lookup(ctx context.Context, q Query) (found []Found, err error) {
	var backoff retry.Backoff
	for range lookupTries {
		l := lookup{Index: x, Query: q}
		if err = l.run(ctx); err == nil {
			return l.found, nil
		}
		if x.js.Conn().IsClosed() || backoff.Wait(ctx) != nil {
			break
		}
	}
	return nil, fmt.Errorf("look up a label: %w", err)
}

// lookup moves its query's From on as it finds records.
type lookup struct {
	*Index
	Query
	found []Found
}

func (l *lookup) full() bool { return len(l.found) >= l.Limit || l.From.Seq >= l.End }

func (l *lookup) add(e Entry) {
	if e.Seq <= l.From.Seq || l.full() {
		return
	}
	if l.From.Seq = e.Seq; e.Seq <= l.End && (l.Kind == "" || e.Kind() == l.Kind) {
		l.found = append(l.found, Found{e, l.From})
	}
}

func (l *lookup) run(ctx context.Context) error {
	if l.full() {
		return nil
	}
	before, err := l.complete(ctx, l.From.Shard)
	if err == nil && before.Seen > l.From.Seq {
		err = l.readIndex(ctx, before)
	}
	if err != nil || l.full() {
		return err
	}
	x, shard := l.Index, l.From.Shard
	*l, err = x.shards[shard].log.ask(ctx, *l, func(all []*lookup) error { return x.readLog(ctx, shard, all) })
	return err
}

// completeness is what a lookup needs of a checkpoint: the index has the entries of all records up to Seen.
type completeness struct {
	Seen   uint64 `json:"seen"`
	Labels State  `json:"labels"`
	Held   bool   `json:"held"`
}

// LogEnd returns a shard's last sequence, from a read that begins after the call.
func (x *Index) LogEnd(ctx context.Context, shard int) (uint64, error) {
	return x.shards[shard].end.share(ctx, func() (uint64, error) {
		log, err := x.ns.LogInfo(ctx, shard)
		if err != nil {
			return 0, err
		}
		return log.State.LastSeq, nil
	})
}

// Applied returns the record through which the timekeeper has indexed a shard and applied operations to it, or 0 if that is not known.
func (x *Index) Applied(ctx context.Context, shard int) (uint64, error) {
	c, err := x.complete(ctx, shard)
	if err != nil || c.Held {
		return 0, err
	}
	return c.Seen, nil
}

// complete returns the zero value if the index cannot be trusted.
func (x *Index) complete(ctx context.Context, shard int) (completeness, error) {
	return x.shards[shard].complete.share(ctx, func() (completeness, error) { return x.readComplete(ctx, shard) })
}

func (x *Index) readComplete(ctx context.Context, shard int) (completeness, error) {
	var c completeness
	err := retry.Do(ctx, func(ctx context.Context) error {
		c = completeness{}
		stream, err := x.js.Stream(ctx, x.ns.StreamName("LABELS"))
		if err != nil {
			return err
		}
		value, _, err := kv.Load(ctx, x.checkpoints, broker.CheckpointKey(shard))
		if err != nil {
			// A read of a bucket that is missing looks like an outage.
			_, missing := x.js.KeyValue(ctx, x.checkpoints.Bucket())
			return cmp.Or(missing, err)
		}
		if json.Unmarshal(value, &c) != nil {
			c = completeness{}
		}
		if c.Seen != 0 && !c.Labels.Within(stream.CachedInfo()) { // The checkpoint may be newer than that look at the stream.
			if stream, err = x.js.Stream(ctx, x.ns.StreamName("LABELS")); err == nil && !c.Labels.Within(stream.CachedInfo()) {
				c = completeness{}
			}
		}
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrBucketNotFound) {
		return completeness{}, nil
	}
	if err != nil || c.Seen == 0 {
		return c, err
	}
	if end, err := x.LogEnd(ctx, shard); err != nil || end < c.Seen {
		return completeness{}, err
	}
	return c, nil
}

func (l *lookup) readIndex(ctx context.Context, before completeness) error {
	if l.From.Epoch != before.Labels.Epoch {
		l.From.Epoch, l.From.Page = before.Labels.Epoch, 0
	}
	subject := l.subject(l.From.Shard, l.From.Epoch, l.Label)
	for seq := l.From.Page; !l.full() && before.Labels.Last != 0; seq = l.From.Page + 1 {
		msg, err := broker.Next(ctx, l.stream, subject, seq)
		if err != nil {
			return err
		}
		if msg == nil {
			break
		}
		entries, err := decodePage(msg.Data)
		if err != nil {
			l.ns.Logger.WarnContext(ctx, "rebuilding timers from the log", "cause", err)
			return errors.Join(err, l.ns.RebuildTimers(ctx))
		}
		l.From.Page = msg.Sequence
		for _, e := range entries {
			l.add(e)
		}
	}
	// A rebuild replaces the checkpoint before it purges, so the same epoch shows that nothing was purged from under the reads.
	after, err := l.complete(ctx, l.From.Shard)
	if err == nil && after.Labels.Epoch != before.Labels.Epoch {
		err = errRebuilt
	}
	l.From.Seq = max(l.From.Seq, before.Seen)
	return err
}

// readLog finishes some lookups with one pass over the headers that the index does not have yet.
func (x *Index) readLog(ctx context.Context, shard int, open []*lookup) error {
	after, byLabel := uint64(math.MaxUint64), map[rules.Label][]*lookup{}
	for _, l := range open {
		after, byLabel[l.Label] = min(after, l.From.Seq), append(byLabel[l.Label], l)
	}
	if more, err := x.ns.HasAfter(ctx, shard, after); err != nil || !more {
		return err
	}
	prefix := len(x.ns.LogPrefix(shard))
	err := x.ns.Follow(ctx, shard, after, true, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		seq := meta.Sequence.Stream
		for _, label := range ParseHeader(msg.Headers()).Labels {
			for _, l := range byLabel[label] {
				l.add(Entry{Seq: seq, Name: msg.Subject()[prefix:]})
			}
		}
		if open = slices.DeleteFunc(open, func(l *lookup) bool { return l.full() || seq >= l.End }); len(open) == 0 || meta.NumPending == 0 {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
