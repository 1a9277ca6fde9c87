package loss

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/record"
)

// When a broker's whole store goes back in time, as after a power cut with sync by interval, the checkpoints go back with
// the log, and nothing on the broker shows the loss. The processes that ran on are then the only witnesses.

// maxDoubted bounds the sightings that wait for a check. The oldest are kept, since they are from before any loss.
const maxDoubted = 16

// sighting is a record that this process knows the log to have had.
type sighting struct {
	seq uint64
	// A reader knows the broker's time on the record, and a writer the id of its operation.
	storedAt int64
	op       string

	at         time.Time
	reconnects uint64
}

// witness keeps a shard's newest sightings.
type witness struct {
	mu            sync.Mutex
	read, written sighting
	// doubted has sightings that no newer one may replace, because the log may have used their sequences again.
	// Each stays until the log is found to have it, or its loss has been accepted.
	doubted []sighting
}

// NoteRead tells of a record that this process has read, on the connection with this count of reconnects.
func (d *Detector) NoteRead(number int, seq uint64, storedAt time.Time, reconnects uint64) {
	w := &d.shards[number].witness
	w.note(&w.read, sighting{seq: seq, storedAt: storedAt.UnixNano(), at: time.Now(), reconnects: reconnects})
}

// NoteWritten tells of a record whose write the broker has acknowledged.
func (d *Detector) NoteWritten(number int, seq uint64, op string) {
	sh := d.shards[number]
	sh.witness.note(&sh.witness.written, sighting{seq: seq, op: op, at: time.Now(), reconnects: sh.Conn.Stats().Reconnects})
}

func (w *witness) note(newest *sighting, seen sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if newest.seq != 0 && seen.reconnects > newest.reconnects {
		w.doubtLocked(*newest)
	}
	if seen.seq > newest.seq {
		*newest = seen
	}
}

func (w *witness) doubt(seen sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubtLocked(seen)
}

func (w *witness) doubtLocked(seen sighting) {
	w.forgetLocked(seen)
	if len(w.doubted) < maxDoubted {
		w.doubted = append(w.doubted, seen)
	}
}

func (w *witness) forget(seen sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetLocked(seen)
}

func (w *witness) forgetLocked(seen sighting) {
	w.doubted = slices.DeleteFunc(w.doubted, func(other sighting) bool { return other == seen })
	for _, newest := range []*sighting{&w.read, &w.written} {
		if *newest == seen {
			*newest = sighting{}
		}
	}
}

// clear ends the doubt about a sighting that the log has.
func (w *witness) clear(seen sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubted = slices.DeleteFunc(w.doubted, func(other sighting) bool { return other == seen })
}

// sightings returns those that the log's leader must have by now.
func (sh *shard) sightings() []sighting {
	// This broker's user has agreed to lose its last second.
	if sh.mayLoseLastSecond() {
		return nil
	}
	reconnects := sh.Conn.Stats().Reconnects
	w := &sh.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	all := append(slices.Clone(w.doubted), w.written)
	// A replica can deliver a record a moment before its leader counts it.
	if sh.ns.Replicas() == 1 || w.read.reconnects != reconnects {
		all = append(all, w.read)
	}
	return slices.DeleteFunc(all, func(seen sighting) bool { return seen.seq == 0 })
}

// lostSighting finds a log that lacks a record which this process saw in it before the info was asked for.
func (sh *shard) lostSighting(ctx context.Context, sightings []sighting, info *jetstream.StreamInfo) (*evidence, error) {
	for _, seen := range sightings {
		found, err := sh.contradict(ctx, seen, info)
		if err != nil {
			return nil, err
		}
		if found == nil {
			sh.witness.clear(seen)
			continue
		}
		stored, _, err := sh.load(ctx)
		if err != nil {
			return nil, err
		}
		if stored.AcceptedAt.After(seen.brokerTime(info)) {
			sh.witness.forget(seen)
			continue
		}
		sh.witness.doubt(seen)
		// A hold that covers the sighting says all there is to say. The doubt stays, in case the hold is lost too.
		if !stored.Hold.covers(found.From, seen.brokerTime(info)) {
			return found, nil
		}
	}
	return nil, nil
}

func (sh *shard) contradict(ctx context.Context, seen sighting, info *jetstream.StreamInfo) (_ *evidence, err error) {
	found := &evidence{hold: hold{To: info.TimeStamp}}
	if seen.seq > info.State.LastSeq {
		found.Cause = fmt.Sprintf("it ends at record %d, and a process saw it reach %d", info.State.LastSeq, seen.seq)
	} else {
		// A record that is gone may have been cut or erased.
		msg, err := sh.get(ctx, seen.seq)
		if err != nil || msg == nil || seen.matches(msg) {
			return nil, err
		}
		found.Cause = fmt.Sprintf("it has another record where a process saw number %d", seen.seq)
	}
	end := min(seen.seq, info.State.LastSeq+1)
	found.From, err = sh.lastTimeBefore(ctx, info.State.FirstSeq, end, seen.brokerTime(info))
	return found, err
}

// brokerTime is about when the record was seen, by the clock of the broker that has just given this info.
func (s sighting) brokerTime(info *jetstream.StreamInfo) time.Time {
	return info.TimeStamp.Add(-time.Since(s.at))
}

func (s sighting) matches(msg *jetstream.RawStreamMsg) bool {
	if s.op != "" {
		stored, _, err := record.Decode(msg.Data)
		return err == nil && stored.Op == s.op
	}
	return msg.Time.UnixNano() == s.storedAt
}
