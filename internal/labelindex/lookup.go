package labelindex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	return l.readLog(ctx)
}

// completeness is what a lookup needs of a checkpoint: the index has the entries of all records up to Seen.
type completeness struct {
	Seen   uint64 `json:"seen"`
	Labels State  `json:"labels"`
}

// complete returns the zero value if the index cannot be trusted.
func (x *Index) complete(ctx context.Context, shard int) (completeness, error) {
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
	log, err := x.ns.LogInfo(ctx, shard)
	if err != nil || log.State.LastSeq < c.Seen {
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

func (l *lookup) readLog(ctx context.Context) error {
	shard := l.From.Shard
	if more, err := l.ns.HasAfter(ctx, shard, l.From.Seq); err != nil || !more {
		return err
	}
	prefix := len(l.ns.LogPrefix(shard))
	err := l.ns.Follow(ctx, shard, l.From.Seq, true, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if slices.Contains(ParseHeader(msg.Headers()).Labels, l.Label) {
			l.add(Entry{Seq: meta.Sequence.Stream, Name: msg.Subject()[prefix:]})
		}
		if l.full() || meta.Sequence.Stream >= l.End || meta.NumPending == 0 {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
