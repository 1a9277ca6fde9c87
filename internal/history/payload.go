package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/unless/unless/internal/eventlog"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func payloadOf(p rules.Pointers) uint64  { return p.Payload }
func progressOf(p rules.Pointers) uint64 { return p.Progress }
func outputOf(p rules.Pointers) uint64   { return p.Output }
func historyOf(p rules.Pointers) uint64  { return p.History }

// Payload returns the payload of a series or an action that the record remembers or schedules,
// byte for byte. It returns [eventlog.ErrNotFound] once retention or an erase has ended the action.
func Payload(ctx context.Context, log *eventlog.Store, record eventlog.Record, id string) ([]byte, error) {
	if record.Timeline.IsDigest(id) {
		return pastDigestPayload(ctx, log, record, id)
	}
	seq := record.Timeline.Pointers(id).Payload
	if seq == 0 && record.HasOwnEvents() && record.Scheduled(id) != nil && !holdsOutput(record) {
		seq = record.Seq // The key forgot it in the same write.
	}
	if seq == 0 {
		return nil, eventlog.ErrNotFound
	}
	holder, err := holderOf(ctx, log, record, id, seq, payloadOf)
	return slices.Clone(holder.PayloadOf(id)), err
}

// holderOf returns the record that holds an action's payload or output, which the given one has or points to at seq.
func holderOf(
	ctx context.Context, log *eventlog.Store, record eventlog.Record,
	id string, seq uint64, pointer func(rules.Pointers) uint64,
) (eventlog.Record, error) {
	// The record may be from before an erase, so the last one decides, and the bytes that the caller holds do not.
	last, err := log.LastWhole(ctx, record.Timeline.Kind, record.Timeline.Key)
	if err != nil {
		return eventlog.Record{}, err
	}
	var holder eventlog.Record
	switch now, horizon := last.Timeline.Pointers(id), log.Horizon(); {
	case pointer(now) != 0 && now.Origin <= record.Seq:
		holder, err = findHolder(ctx, log, last, id, pointer(now), pointer)
	case last.Seq == 0 || seq <= last.LastErased() || record.At.Before(horizon):
	case seq == record.Seq || record.Timeline.Since(horizon).Pointers(id).Payload != 0:
		holder, err = log.ReadAt(ctx, last, seq) // A busy key has forgotten it, but its history has not ended.
	}
	if err == nil && holder.Seq == 0 {
		err = eventlog.ErrNotFound
	}
	return holder, err
}

// PlainPayload is [Payload], decoded if a codec made it.
func PlainPayload(ctx context.Context, log *eventlog.Store, record eventlog.Record, id string) ([]byte, error) {
	stored, err := Payload(ctx, log, record, id)
	if err != nil {
		return nil, err
	}
	return log.Coder.DecodePayload(ctx, record.Timeline.Kind, record.Timeline.Key, stored)
}

// Input is what a handler needs beside its action.
type Input struct {
	Payload, Progress, Output []byte
	// Scheduled is the event that made the action.
	Scheduled action.Event
}

// Load returns the input of an attempt. Near is any record of its timeline, which saves a read if it has the payload.
func Load(ctx context.Context, log *eventlog.Store, near eventlog.Record, attempt rules.Attempt) (input Input, err error) {
	load := func(what string, seq uint64, pointer func(rules.Pointers) uint64) (eventlog.Record, error) {
		holder, err := findHolder(ctx, log, near, attempt.Action.ID, seq, pointer)
		if err == nil && holder.Seq == 0 {
			err = eventlog.ErrNotFound
		}
		if err != nil {
			err = fmt.Errorf("load the %s: %w", what, err)
		}
		return holder, err
	}
	holder, err := load("payload", attempt.PayloadSeq, payloadOf)
	if err != nil {
		return input, err
	}
	input.Payload = slices.Clone(holder.PayloadOf(attempt.Action.ID))
	if len(attempt.Items) > 0 {
		if input.Payload, err = joinedItems(ctx, log, near, attempt.Action.ID, attempt.Items); err != nil {
			return input, fmt.Errorf("load the items: %w", err)
		}
	}
	// The latest trigger of a debounce is beside its payload, and so is the declaration of a series.
	scheduled := cmp.Or(holder.Scheduled(attempt.Action.SeriesID), holder.Scheduled(attempt.Action.ID))
	if scheduled == nil && attempt.HistorySeq != attempt.PayloadSeq {
		if holder, err = load("history", attempt.HistorySeq, historyOf); err != nil {
			return input, err
		}
		scheduled = holder.Scheduled(attempt.Action.ID)
	}
	if scheduled != nil {
		input.Scheduled = scheduled.View()
	}
	if attempt.ProgressSeq != 0 {
		holder, err = load("progress", attempt.ProgressSeq, progressOf)
		input.Progress = slices.Clone(holder.Data)
	}
	if err == nil && attempt.OutputSeq != 0 {
		holder, err = load("output", attempt.OutputSeq, outputOf)
		input.Output = slices.Clone(holder.Data)
	}
	return input, err
}

// findHolder returns the record at seq, which holds an action's payload, progress or output. If that has
// been cut, the timeline's last record says where it was carried. Its Seq is 0 if there is none.
func findHolder(
	ctx context.Context, log *eventlog.Store, near eventlog.Record, id string, seq uint64, pointer func(rules.Pointers) uint64,
) (eventlog.Record, error) {
	if near.Seq == seq && near.Data != nil {
		return near, nil
	}
	for {
		holder, err := log.ReadAt(ctx, near, seq)
		if err != nil || holder.Seq != 0 {
			return holder, err
		}
		last, err := log.Read(ctx, log.AddressOf(&near), 0)
		moved := pointer(last.Timeline.Pointers(id))
		if err != nil || moved <= seq {
			return eventlog.Record{}, err
		}
		seq = moved
	}
}

// CurrentPayload is [Payload] for a caller that has only just read the timeline's last record.
func CurrentPayload(ctx context.Context, log *eventlog.Store, last eventlog.Record, id string) ([]byte, error) {
	if last.Timeline.IsDigest(id) {
		return digestPayload(ctx, log, last, id)
	}
	holder, err := findHolder(ctx, log, last, id, last.Timeline.Pointers(id).Payload, payloadOf)
	if err == nil && holder.Seq == 0 {
		err = eventlog.ErrNotFound
	}
	return slices.Clone(holder.PayloadOf(id)), err
}

// PlainCurrentPayload is [CurrentPayload], decoded if a codec made it. It is never older than the
// action's version in the record, which a second read of the timeline, from another copy of the log, could be.
func PlainCurrentPayload(ctx context.Context, log *eventlog.Store, last eventlog.Record, id string) ([]byte, error) {
	stored, err := CurrentPayload(ctx, log, last, id)
	if err != nil {
		return nil, err
	}
	return log.Coder.DecodePayload(ctx, last.Timeline.Kind, last.Timeline.Key, stored)
}
