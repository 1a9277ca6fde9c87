package timers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// saveDelay gathers far hints into batches. It is well under the 16 seconds that makes a hint far.
	saveDelay = time.Second
	// auditEvery bounds how long a lost nudge or a stale listing goes unnoticed.
	auditEvery   = 30 * time.Second
	hintsPerPage = 4096
	// finalSaveTimeout bounds the last save, which only spares the successor some reading.
	finalSaveTimeout = 500 * time.Millisecond
)

// timerStore manages a shard's windows in TIMERS, and its checkpoint. Only the persist loop touches it.
type timerStore struct {
	*shardKeeper
	sender  *pipeline.Sender
	windows map[windowID]*windowState
	// outgoing has hints on their way to a window.
	outgoing      map[windowID][]hint.Hint
	outgoingHints int
	saved         checkpoint
	revision      uint64
	labelState    index.State
	// mayTrim says that the log may have been cut. A nudge sets it too.
	mayTrim atomic.Bool
}

type windowState struct {
	// loaded and purged are sequences in TIMERS.
	loaded, purged uint64
	// pages counts the messages that were loaded.
	pages     uint64
	exhausted bool
	// latestInWheel is the latest time among the hints that went to the wheel.
	latestInWheel int64
}

// persist writes far hints to windows, loads windows as they come near, and saves the checkpoint.
func (s *timerStore) persist(ctx context.Context) (err error) {
	if s.sender, err = pipeline.New(s.Conn); err != nil {
		return err
	}
	defer s.sender.Close()
	auditDue := clock.NewBell()
	for _, topic := range []string{broker.NudgeRepair, loss.Nudge} {
		stop, err := s.ns.OnNudge(topic, func([]byte) { auditDue.Ring() })
		if err != nil {
			return err
		}
		defer stop()
	}
	// A nudge may have come before anyone listened. The detector may not have acted on it yet either, so
	// its word that the shard is still held is not taken.
	if s.held || errors.Is(s.losses.Allow(ctx, s.shard), loss.ErrHeld) {
		auditDue.Ring()
	}
	stop, err := s.ns.OnNudge(broker.NudgeCut, func(shard []byte) {
		if string(shard) == strconv.Itoa(s.shard) {
			s.mayTrim.Store(true)
			s.wakePersist.Ring()
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	audits := time.NewTicker(auditEvery)
	defer audits.Stop()

	var saveAt time.Time
	for err == nil {
		id, loadAt := s.nextWindow()
		s.mu.Lock()
		hurry, hasRoom := s.hurry, s.wheel.Len() < s.wheelLimit
		if s.unsaved && saveAt.IsZero() {
			saveAt = time.Now().Add(saveDelay)
		}
		s.mu.Unlock()
		switch due := !loadAt.IsZero() && !loadAt.After(s.clock.Now()); {
		case hurry || !saveAt.IsZero() && time.Until(saveAt) <= 0:
			err, saveAt = s.save(ctx), time.Time{}
			// A steady flood of far hints must not keep due windows from loading.
			if err == nil && due && hasRoom && s.windows[id] != nil {
				err = s.loadPage(ctx, id)
			}
		case due && hasRoom && s.outgoingHints < farBatch:
			err = s.loadPage(ctx, id)
		case s.outgoingHints > 0:
			err = s.writeOutgoing(ctx)
		case s.mayTrim.Swap(false):
			var more bool
			if more, err = s.trim(ctx); more {
				s.mayTrim.Store(true)
			}
		default:
			if s.sleep(ctx, loadAt, !due, saveAt, auditDue, audits.C) {
				s.mayTrim.Store(true)
				err = s.audit(ctx)
			} else if err = ctx.Err(); err != nil {
				s.saveBeforeLeaving(ctx)
			}
		}
	}
	return err
}

// sleep waits for the next thing to do, and reports whether that is an audit.
func (s *timerStore) sleep(ctx context.Context, loadAt time.Time, setAlarm bool, saveAt time.Time, nudged clock.Bell, audits <-chan time.Time) bool {
	s.setIdle(true, loadAt)
	defer s.setIdle(false, loadAt)
	if setAlarm && !loadAt.IsZero() {
		defer s.clock.At(loadAt, s.wakePersist.Ring)()
	}
	if !saveAt.IsZero() {
		defer time.AfterFunc(time.Until(saveAt), s.wakePersist.Ring).Stop()
	}
	select {
	case <-nudged:
		return true
	case <-audits:
		return true
	case <-s.wakePersist:
	case <-ctx.Done():
	}
	return false
}

func (s *timerStore) setIdle(resting bool, nextLoad time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.persistIdle, s.nextLoad = resting, nextLoad
}

// nextWindow picks the window to load: of those that are due, the one whose hints may come first.
func (s *timerStore) nextWindow() (next windowID, loadAt time.Time) {
	now, anyDue := s.clock.Now(), false
	for id, state := range s.windows {
		at := id.loadAt()
		switch due := !at.After(now); {
		case state.exhausted:
		case due && (!anyDue || id.start < next.start), !anyDue && (loadAt.IsZero() || at.Before(loadAt)):
			next, loadAt, anyDue = id, at, due
		}
	}
	return next, loadAt
}

// loadPage moves one message of a window into the wheel or finer windows.
func (s *timerStore) loadPage(ctx context.Context, id windowID) error {
	state := s.windows[id]
	msg, err := broker.Next(ctx, s.Timers, s.subject(id.String()), state.loaded+1)
	if err != nil {
		return fmt.Errorf("read TIMERS: %w", err)
	}
	var hints []hint.Hint
	state.exhausted = msg == nil
	if state.exhausted {
		if err := s.checkLoaded(ctx, id); err != nil {
			return err
		}
	} else {
		state.pages++
		hints, err = hint.Decode(msg.Data, len(s.Logs))
		if err != nil {
			return s.rebuildAfterDamage(ctx, msg.Sequence, err)
		}
		state.loaded = msg.Sequence
		for i := range hints {
			hints[i].Cause = hint.ParseCause(msg.Header.Get(hint.CauseHeader))
		}
	}
	now := s.clock.Now().UnixNano()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = true
	for _, h := range hints {
		if isNear(h, now) {
			s.addTimer(timer{Hint: h, fromWindow: true})
			state.latestInWheel = max(state.latestInWheel, h.At)
		} else {
			s.send(h, now)
		}
	}
	return nil
}

func (s *timerStore) send(h hint.Hint, now int64) {
	id := windowFor(h, now)
	s.outgoing[id] = append(s.outgoing[id], h)
	s.outgoingHints++
}

func (s *timerStore) writeOutgoing(ctx context.Context) error {
	var msgs []*nats.Msg
	for id, hints := range s.outgoing {
		for _, cause := range hint.Causes() {
			var header nats.Header
			if cause != hint.Other {
				header = nats.Header{hint.CauseHeader: {cause.String()}}
			}
			alike := slices.DeleteFunc(slices.Clone(hints), func(h hint.Hint) bool { return h.Cause != cause })
			for page := range slices.Chunk(alike, hintsPerPage) {
				msgs = append(msgs, &nats.Msg{Subject: s.subject(id.String()), Header: header, Data: hint.Encode(page)})
			}
		}
		s.know(id).exhausted = false
	}
	last, err := s.sender.SendAll(ctx, msgs)
	if err != nil {
		return fmt.Errorf("publish to TIMERS: %w", err)
	}
	s.outgoing, s.outgoingHints = make(map[windowID][]hint.Hint), 0
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Timers.Last = max(s.progress.Timers.Last, last)
	return nil
}

// save writes the far hints, then the checkpoint, and then purges loaded windows.
//
// The order keeps hints from being lost, which would leave an action that never runs. A hint in memory must be recoverable after a
// crash, from the log after the checkpoint or from its window. So the checkpoint never passes a record, and a window is never
// purged, while one of its hints is only in memory.
func (s *timerStore) save(ctx context.Context) error {
	s.mu.Lock()
	far, labelled, reached := s.far, s.labelled, s.progress
	s.labelled = index.Batch{}
	s.far, s.unsaved, s.hurry = make(map[timerKey]hint.Hint), false, false
	neededSeq, neededAt := s.oldestNeeded()
	s.mu.Unlock()
	s.roomFreed.Ring()

	now := s.clock.Now().UnixNano()
	for _, h := range far {
		s.send(h, now)
	}
	if err := s.writeOutgoing(ctx); err != nil {
		return err
	}
	if err := s.writeLabels(ctx, labelled); err != nil {
		return err
	}
	reached.Labels.State = s.labelState
	reached.Seq = min(reached.Seen, neededSeq-1)
	if err := s.saveCheckpoint(ctx, reached); err != nil {
		return err
	}
	allPurged, err := s.purge(ctx, neededAt)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = s.unsaved || reached.Seq < reached.Seen || !allPurged
	return err
}

func (s *timerStore) saveBeforeLeaving(ctx context.Context) {
	s.mu.Lock()
	unsaved := s.unsaved
	s.mu.Unlock()
	if unsaved && s.Conn.IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalSaveTimeout)
		defer cancel()
		_ = s.save(ctx)
	}
}

// purge deletes what was loaded and has been handed on, and no more: a former
// holder of the shard may still be adding to a window.
func (s *timerStore) purge(ctx context.Context, neededAt int64) (allPurged bool, err error) {
	allPurged, finished := true, false
	for id, state := range s.windows {
		// Only a window that was read to its end is known to have no damaged page among those loaded.
		if state.latestInWheel >= neededAt || !state.exhausted && state.loaded > state.purged {
			allPurged = false
			continue
		}
		if state.loaded > state.purged {
			if err := broker.PurgeThrough(ctx, s.Timers, s.subject(id.String()), state.loaded); err != nil {
				return false, fmt.Errorf("purge TIMERS: %w", err)
			}
			state.purged = state.loaded
		}
		if state.exhausted {
			delete(s.windows, id)
			finished = true
		}
	}
	if finished {
		// That holder may also have moved a window's hints to windows that are not known here.
		err = s.list(ctx)
	}
	return allPurged, err
}

func (s *timerStore) list(ctx context.Context) error {
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.Timers.Info(ctx, jetstream.WithSubjectFilter(s.subject(">")))
	})
	if err != nil {
		return fmt.Errorf("list TIMERS: %w", err)
	}
	for subject := range info.State.Subjects {
		if id, ok := parseWindowID(strings.TrimPrefix(subject, s.subject(""))); ok {
			s.know(id)
		}
	}
	return nil
}

func (s *timerStore) know(id windowID) *windowState {
	if s.windows[id] == nil {
		s.windows[id] = &windowState{}
	}
	return s.windows[id]
}

func (s *timerStore) subject(rest string) string {
	return s.ns.Subject("timers", strconv.Itoa(s.shard), rest)
}
