package loss

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
)

// maxKnown bounds the stretches of missing records that a shard remembers. One that is forgotten may hold it again.
const maxKnown = 1000

// holdState is what the control bucket has for a shard. All but the holds outlasts a repair, so that no loss is raised twice.
type holdState struct {
	Hold *hold `json:"hold,omitempty"`
	// RestoredTo is the time of the backup that the shard was restored from, and ClosedAt that at which a final backup began.
	// Each holds the shard too.
	RestoredTo time.Time `json:"restored_to,omitzero"`
	ClosedAt   time.Time `json:"closed_at,omitzero"`
	// Missing has the first and last sequence of each stretch that could not be read.
	Missing [][2]uint64 `json:"missing,omitempty"`
	// ReportedBytes is what the broker says that it has lost. It goes on saying so until it restarts.
	ReportedBytes uint64 `json:"reported_bytes,omitempty"`
	// AcceptedAt is the broker's time at the last repair. What a process saw before then is no evidence.
	AcceptedAt time.Time `json:"accepted_at,omitzero"`
}

// hold says why a shard is held, and between which times the lost records were written.
type hold struct {
	Cause string    `json:"cause"`
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to"`
}

type evidence struct {
	hold
	// missing is zero if the sequences are not known, or may be used again.
	missing       [2]uint64
	reportedBytes uint64
}

func (h *hold) err() error {
	if h == nil {
		return nil
	}
	from := "the start of the log"
	if !h.From.IsZero() {
		from = h.From.UTC().Format(time.RFC3339)
	}
	// A time is cut to whole seconds, so the end is rounded up.
	return fmt.Errorf("%w that were written between %s and %s (%s), and some may have been cancels. Nothing starts on this shard: "+
		"repeat the schedules and cancels of that time, and then accept the loss with `unless repair`",
		ErrHeld, from, h.To.Add(time.Second).UTC().Format(time.RFC3339), h.Cause)
}

func (h *hold) covers(from, to time.Time) bool {
	return h != nil && !h.From.After(from) && !h.To.Before(to)
}

func (r holdState) knows(seq uint64) bool {
	return slices.ContainsFunc(r.Missing, func(stretch [2]uint64) bool { return stretch[0] <= seq && seq <= stretch[1] })
}

// hold stores the evidence. A hold that already stands grows to cover it.
func (sh *shard) hold(ctx context.Context, found evidence, findAgain func(context.Context) (*evidence, error)) error {
	var stored holdState
	reconnects := sh.Conn.Stats().Reconnects
	err := sh.update(ctx, func(r *holdState) bool {
		defer func() { stored = *r }()
		// A repair may have removed the evidence since it was found. A later one makes this write fail.
		if findAgain != nil {
			if still, err := findAgain(ctx); still == nil && err == nil {
				return false
			}
		}
		if found.missing[0] != 0 && r.knows(found.missing[0]) || found.reportedBytes != 0 && found.reportedBytes == r.ReportedBytes {
			return false
		}
		before, grown := r.Hold, found.hold
		if before != nil {
			grown.Cause = before.Cause
			grown.From = slices.MinFunc([]time.Time{before.From, found.From}, time.Time.Compare)
			grown.To = slices.MaxFunc([]time.Time{before.To, found.To}, time.Time.Compare)
		}
		r.Hold = &grown
		switch {
		case found.missing[0] != 0:
			r.Missing = append(r.Missing[max(len(r.Missing)+1-maxKnown, 0):], found.missing)
		case found.reportedBytes != 0:
			r.ReportedBytes = found.reportedBytes
		case before != nil:
			return !before.From.Equal(grown.From) || !before.To.Equal(grown.To)
		}
		return true
	})
	if err != nil {
		stored.Hold = &found.hold // This process, at least, starts nothing.
	}
	if last := sh.verdict.Load(); stored.Hold != nil && (last == nil || last.held == nil) {
		_ = sh.conclude(ctx, stored, reconnects)
		sh.ns.Nudge(Nudge, nil)
	}
	return err
}

func (sh *shard) key(name string) string { return name + "." + strconv.Itoa(sh.number) }

func (sh *shard) load(ctx context.Context) (stored holdState, revision uint64, err error) {
	value, revision, err := sh.read(ctx, sh.Control, sh.key("hold"))
	if err == nil && len(value) > 0 {
		err = json.Unmarshal(value, &stored)
	}
	if err != nil {
		return holdState{}, 0, fmt.Errorf("look for a hold on shard %d: %w", sh.number, err)
	}
	return stored, revision, nil
}

// read makes the buckets again if it gets no answer, as one may have been deleted.
func (sh *shard) read(ctx context.Context, from jetstream.KeyValue, key string) (value []byte, revision uint64, err error) {
	once := func() error {
		ctx, cancel := context.WithTimeout(ctx, retry.Patience)
		defer cancel()
		value, revision, err = kv.Load(ctx, from, key)
		return err
	}
	if once() == nil || !retry.Transient(err) && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return value, revision, err
	}
	if _, err := sh.ns.Provide(ctx); err != nil {
		return nil, 0, err
	}
	return value, revision, once()
}

// update stores what change makes of the shard's state, if it reports a change.
func (sh *shard) update(ctx context.Context, change func(*holdState) bool) error {
	for backoff := (retry.Backoff{}); ; {
		stored, revision, err := sh.load(ctx)
		if err != nil || !change(&stored) {
			return err
		}
		value, err := json.Marshal(stored)
		if err != nil {
			return err
		}
		err = retry.Do(ctx, func(ctx context.Context) error {
			_, err := kv.Swap(ctx, sh.Control, sh.key("hold"), value, revision)
			return err
		})
		if !retry.Conflict(err) {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}
