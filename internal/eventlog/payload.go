package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// ErrNotFound says that an action or its payload is not, or no longer, remembered.
var ErrNotFound = errors.New("unless: no such action is remembered")

func payloadOf(p rules.Pointers) uint64  { return p.Payload }
func progressOf(p rules.Pointers) uint64 { return p.Progress }
func historyOf(p rules.Pointers) uint64  { return p.History }

// Payload returns the payload of a series or an action that the record remembers or schedules,
// byte for byte. It returns [ErrNotFound] once retention or an erase has ended the action.
func (s *Store) Payload(ctx context.Context, record Record, id string) ([]byte, error) {
	seq := record.Timeline.Pointers(id).Payload
	if seq == 0 && record.eventIDs == nil && record.scheduled(id) != nil {
		seq = record.Seq // The key forgot it in the same write.
	}
	if seq == 0 {
		return nil, ErrNotFound
	}
	// The record may be from before an erase, so the last one decides, and the bytes that the caller holds do not.
	last, err := s.lastWhole(ctx, record.Timeline.Kind, record.Timeline.Key)
	if err != nil {
		return nil, err
	}
	var holder Record
	switch now, horizon := last.Timeline.Pointers(id), s.Horizon(); {
	case now.Payload != 0 && now.Origin <= record.Seq:
		holder, err = s.holder(ctx, last, id, now.Payload, payloadOf)
	case last.Seq == 0 || seq <= last.LastErased() || record.At.Before(horizon):
	case seq == record.Seq || record.Timeline.Since(horizon).Pointers(id).Payload != 0:
		holder, err = s.ReadAt(ctx, last, seq) // A busy key has forgotten it, but its history has not ended.
	}
	if err == nil && holder.Seq == 0 {
		err = ErrNotFound
	}
	return slices.Clone(holder.data), err
}

// PlainPayload is [Store.Payload], decoded if a codec made it.
func (s *Store) PlainPayload(ctx context.Context, record Record, id string) ([]byte, error) {
	stored, err := s.Payload(ctx, record, id)
	if err != nil {
		return nil, err
	}
	return s.Coder.DecodePayload(ctx, record.Timeline.Kind, record.Timeline.Key, stored)
}

// Input is what a handler needs beside its action.
type Input struct {
	Payload, Progress []byte
	// Scheduled is the event that made the action.
	Scheduled action.Event
}

// Load returns the input of an attempt. Near is any record of its timeline, which saves a read if it has the payload.
func (s *Store) Load(ctx context.Context, near Record, attempt rules.Attempt) (input Input, err error) {
	load := func(what string, seq uint64, pointer func(rules.Pointers) uint64) (Record, error) {
		holder, err := s.holder(ctx, near, attempt.Action.ID, seq, pointer)
		if err == nil && holder.Seq == 0 {
			err = ErrNotFound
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
	input.Payload = slices.Clone(holder.data)
	// The latest trigger of a debounce is beside its payload, and so is the declaration of a series.
	scheduled := cmp.Or(holder.scheduled(attempt.Action.SeriesID), holder.scheduled(attempt.Action.ID))
	if scheduled == nil && attempt.HistorySeq != attempt.PayloadSeq {
		if holder, err = load("history", attempt.HistorySeq, historyOf); err != nil {
			return input, err
		}
		scheduled = holder.scheduled(attempt.Action.ID)
	}
	if scheduled != nil {
		input.Scheduled = scheduled.View()
	}
	if attempt.ProgressSeq != 0 {
		holder, err = load("progress", attempt.ProgressSeq, progressOf)
		input.Progress = slices.Clone(holder.data)
	}
	return input, err
}

// scheduled returns the event that made a series, or made or debounced an action, if the record has or carries it.
func (r *Record) scheduled(id string) *rules.Event {
	for _, p := range append(r.ownEvents(), r.Past...) {
		if e := p.Event; e != nil && subjectOf(e) == id && isSchedule(e) {
			return e
		}
	}
	return nil
}

// isSchedule counts a repeated declaration only if it has brought the payload anew.
func isSchedule(e *rules.Event) bool {
	return e.Type == action.TaskScheduled || e.Type == action.TaskDebounced || e.Type == action.SeriesDeclared || e.Type == action.SeriesRedeclared && e.Encoded
}

// holder returns the record at seq, which holds an action's payload or progress. If that has
// been cut, the timeline's last record says where it was carried. Its Seq is 0 if there is none.
func (s *Store) holder(ctx context.Context, near Record, id string, seq uint64, pointer func(rules.Pointers) uint64) (Record, error) {
	if near.Seq == seq && near.data != nil {
		return near, nil
	}
	for {
		holder, err := s.ReadAt(ctx, near, seq)
		if err != nil || holder.Seq != 0 {
			return holder, err
		}
		last, err := s.Read(ctx, s.AddressOf(&near), 0)
		moved := pointer(last.Timeline.Pointers(id))
		if err != nil || moved <= seq {
			return Record{}, err
		}
		seq = moved
	}
}
