package history

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
)

// itemReadsAtOnce bounds the reads of one digest that are under way.
const itemReadsAtOnce = 16

// digestPayload returns the stored payload of a digest, with the items that it has in this record.
func digestPayload(ctx context.Context, log *eventlog.Store, state eventlog.Record, id string) ([]byte, error) {
	return joinedItems(ctx, log, state, id, state.Timeline.ItemPointers(id))
}

// joinedItems returns the stored payload of a digest with these items. Near is any record of its timeline.
func joinedItems(
	ctx context.Context, log *eventlog.Store, near eventlog.Record, id string, pointers []rules.ItemPointer,
) ([]byte, error) {
	items, err := storedItems(ctx, log, near, id, pointers)
	if err != nil {
		return nil, err
	}
	return coding.JoinItems(items), nil
}

// storedItems returns the payloads of a digest's items, or [eventlog.ErrNotFound] if any of them is gone.
func storedItems(
	ctx context.Context, log *eventlog.Store, near eventlog.Record, id string, pointers []rules.ItemPointer,
) ([][]byte, error) {
	// A carry or an import puts many items in one record.
	bySeq := map[uint64][]int{}
	for i, p := range pointers {
		bySeq[p.Seq] = append(bySeq[p.Seq], i)
	}
	items := make([][]byte, len(pointers))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(itemReadsAtOnce)
	for _, indexes := range bySeq {
		reads.Go(func() (err error) {
			holder := near
			for _, i := range indexes {
				if items[i], err = readItem(ctx, log, &holder, id, pointers[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return items, reads.Wait()
}

// readItem returns the payload of an item. It leaves the record that has it in holder, for the next item to try first.
func readItem(
	ctx context.Context, log *eventlog.Store, holder *eventlog.Record, id string, pointer rules.ItemPointer,
) ([]byte, error) {
	for holder.Seq != pointer.Seq || holder.Data == nil {
		read, err := log.ReadAt(ctx, *holder, pointer.Seq)
		if err != nil {
			return nil, err
		}
		if read.Seq != 0 {
			*holder = read
			break
		}
		if pointer, err = carriedTo(ctx, log, holder, id, pointer); err != nil {
			return nil, err
		}
	}
	stored, ok := pointer.In(holder.Data)
	if !ok {
		return nil, fmt.Errorf("%w: record %d lacks an item of a digest", record.ErrDamaged, holder.Seq)
	}
	return slices.Clone(stored), nil
}

// carriedTo asks the timeline's last record where an item is whose record has been cut.
func carriedTo(
	ctx context.Context, log *eventlog.Store, near *eventlog.Record, id string, old rules.ItemPointer,
) (rules.ItemPointer, error) {
	last, err := log.Read(ctx, log.AddressOf(near), 0)
	if err != nil {
		return old, err
	}
	for _, pointer := range last.Timeline.ItemPointers(id) {
		if pointer.Arrival == old.Arrival && pointer.Seq > old.Seq {
			return pointer, nil
		}
	}
	return old, eventlog.ErrNotFound
}

// pastDigestPayload is [Payload] for a digest. Its items are those that it has now, while the key remembers it.
func pastDigestPayload(ctx context.Context, log *eventlog.Store, old eventlog.Record, id string) ([]byte, error) {
	last, err := log.LastWhole(ctx, old.Timeline.Kind, old.Timeline.Key)
	if err != nil {
		return nil, err
	}
	horizon := log.Horizon()
	switch {
	case last.Timeline.IsDigest(id) && last.Timeline.Pointers(id).Origin <= old.Seq:
		return digestPayload(ctx, log, last, id)
	case last.Seq == 0, old.Seq <= last.LastErased(), old.At.Before(horizon), !old.Timeline.Since(horizon).IsDigest(id):
		return nil, eventlog.ErrNotFound
	}
	// A busy key has forgotten it, but its history has not ended.
	for _, pointer := range old.Timeline.ItemPointers(id) {
		if pointer.Seq <= last.LastErased() {
			return nil, eventlog.ErrNotFound
		}
	}
	return digestPayload(ctx, log, old, id)
}

// keyOfItems returns one of the encryption keys that a digest needs and the coder cannot decode with, or nothing.
func keyOfItems(
	ctx context.Context, log *eventlog.Store, coder coding.Coder, last eventlog.Record, id string, keys []string,
) (string, error) {
	items, err := storedItems(ctx, log, last, id, last.Timeline.ItemPointers(id))
	if err != nil {
		return "", err
	}
	for _, stored := range items {
		needed := coding.KeyOf(stored)
		if !slices.Contains(keys, needed) {
			continue
		}
		if _, undecodable := coder.DecodePayload(ctx, last.Timeline.Kind, last.Timeline.Key, stored); undecodable != nil {
			return needed, nil //nolint:nilerr // That it cannot be decoded is the answer.
		}
	}
	return "", nil
}
