package history

import (
	"context"
	"errors"
	"slices"

	"github.com/unless/unless/internal/eventlog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/rules"
)

var errSearchOver = errors.New("the search is over")

// KeyUse is a timeline with something still to run that a coder cannot decrypt. Its zero value is none.
type KeyUse struct {
	Kind, Key string
	// EncryptionKey is the id of the key that it needs.
	EncryptionKey string
}

// FindKeyUse reads a shard from after a sequence, until it finds a use of one of the encryption keys or comes to the
// end. It returns how far there is none, also with an error, so that a later call can go on. A payload that is carried
// meanwhile moves towards the end, so none is missed.
func FindKeyUse(
	ctx context.Context, log *eventlog.Store, coder coding.Coder, shard int, after uint64, ids []string,
) (use KeyUse, passed uint64, err error) {
	more, err := HasAfter(ctx, log, shard, after)
	if err != nil || !more {
		return use, after, err
	}
	err = log.Namespace().Follow(ctx, shard, after, false, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		record, err := eventlog.Decode(shard, meta.Sequence.Stream, msg.Headers(), msg.Data())
		// The items in one record may each have another key.
		isMixed := record.Timeline.HasSeveralItemsIn(record.Seq)
		if err == nil && (isMixed || slices.Contains(ids, coding.KeyOf(record.Data))) {
			use, err = KeyUseOf(ctx, log, coder, record.Timeline.Kind, record.Timeline.Key, ids)
		}
		if err != nil && !log.ReportUnreadable(ctx, err) {
			return err
		}
		if use != (KeyUse{}) {
			return errSearchOver
		}
		after = meta.Sequence.Stream
		if meta.NumPending == 0 {
			return errSearchOver
		}
		return nil
	})
	if errors.Is(err, errSearchOver) {
		err = nil
	}
	return use, after, err
}

// KeyUseOf looks at a timeline's series, unless that has ended, and at its live and parked actions.
func KeyUseOf(
	ctx context.Context, log *eventlog.Store, coder coding.Coder, kind, key string, ids []string,
) (KeyUse, error) {
	last, err := log.Last(ctx, kind, key)
	if err != nil {
		return KeyUse{}, err
	}
	var unsettled []string
	if series := last.Timeline.SeriesView(); series.ID != "" && series.State != action.SeriesStateEnded {
		unsettled = append(unsettled, series.ID)
	}
	for _, a := range last.Timeline.Actions() {
		if !a.State.Settled() {
			unsettled = append(unsettled, a.ID)
		}
	}
	for _, id := range unsettled {
		ofItems, err := keyOfItems(ctx, log, coder, last, id, ids)
		if err != nil {
			return KeyUse{}, err
		}
		if ofItems != "" {
			return KeyUse{Kind: kind, Key: key, EncryptionKey: ofItems}, nil
		}
		for _, part := range []struct {
			pointer func(rules.Pointers) uint64
			decode  func(ctx context.Context, kind, key string, stored []byte) ([]byte, error)
		}{{payloadOf, coder.DecodePayload}, {progressOf, coder.DecodeProgress}, {outputOf, coder.DecodeOutput}} {
			seq := part.pointer(last.Timeline.Pointers(id))
			// The record in which a digest begins may hold an item that it no longer has.
			if seq == 0 || last.Timeline.IsDigest(id) && seq == last.Timeline.Pointers(id).Payload {
				continue
			}
			holder, err := findHolder(ctx, log, last, id, seq, part.pointer)
			if err != nil {
				return KeyUse{}, err
			}
			stored := holder.PayloadOf(id)
			needed := coding.KeyOf(stored)
			if !slices.Contains(ids, needed) {
				continue
			}
			// With another secret under the same id, some of the data may be the coder's own.
			if _, err := part.decode(ctx, kind, key, stored); err != nil {
				return KeyUse{Kind: kind, Key: key, EncryptionKey: needed}, nil
			}
		}
	}
	return KeyUse{}, nil
}
