package eventlog

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

const (
	// pastBytes is about what a carry adds to the record that it copies.
	pastBytes = 100
	// maxCarryBytes leaves room for the headers, in a message of 1 MiB.
	maxCarryBytes = 1<<20 - 16<<10
	// maxNoted is how many records with no event of the action a carry notes, for readers that have fallen behind twice.
	maxNoted = 4
	// maxWalk bounds the records that a carry reads. Those between two commands are other carries.
	maxWalk = 1000
)

// Scan calls each with the records of a shard from seq on, until it returns false or the log ends. A
// record that cannot be read has only its sequence, and comes with the reason.
func (s *Store) Scan(ctx context.Context, shard int, seq uint64, each func(record Record, unreadable error) (more bool, err error)) error {
	errDone := errors.New("done")
	visit := func(record Record, unreadable error, seq uint64, isLast bool) error {
		if record.Seq = seq; unreadable != nil {
			s.shards[shard].hasUnreadable.Store(true)
		}
		more, err := each(record, unreadable)
		if err == nil && (!more || isLast) {
			return errDone
		}
		return err
	}
	// Most scans of a quiet log end within two records, and so need no consumer.
	var err error
	for i := 0; i < 2 && err == nil; i++ {
		var msg *jetstream.RawStreamMsg
		if msg, err = broker.Next(ctx, s.shards[shard].log, ">", seq); err != nil || msg == nil {
			return err
		}
		record, unreadable := Decode(shard, msg.Sequence, msg.Header, msg.Data)
		seq, err = msg.Sequence+1, visit(record, unreadable, msg.Sequence, false)
	}
	if err == nil {
		var more bool
		if more, err = s.ns.HasAfter(ctx, shard, seq-1); more {
			err = s.ns.Follow(ctx, shard, seq-1, false, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
				record, unreadable := Decode(shard, meta.Sequence.Stream, msg.Headers(), msg.Data())
				return visit(record, unreadable, meta.Sequence.Stream, meta.NumPending == 0)
			})
		}
	}
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

// MustBeCut reports whether the record stands where deleted records may have left their bytes on disk.
func (r Record) MustBeCut() bool { return r.CutPast }

// OldRecords is all the records of one timeline in a stretch that is to be cut, oldest first.
type OldRecords []Record

func (d OldRecords) at(seq uint64) *Record {
	if i, found := slices.BinarySearchFunc(d, seq, func(r Record, seq uint64) int { return int(int64(r.Seq - seq)) }); found {
		return &d[i]
	}
	return nil
}

// Need is what a timeline needs of its old records.
type Need struct {
	// Bytes is about what carrying it would write, and 0 if it needs nothing.
	Bytes int64
	// Settled is the part of Bytes for actions whose retention is running.
	Settled int64
	// Last is the record that says so.
	Last Record
}

// Assess finds what a timeline needs of its old records.
//
// A stale read is safe here, provided that it is no older than those records: a later state never points further back than an
// earlier one, and an expired action stays expired. The exception is an action with an undo, which a process with a slow clock
// could make live again. Such an action counts as needed until a write has forgotten it.
//
// A timeline that has expired is not read, which saves a request for nearly every key. Once the shard is known to have an
// unreadable record, every timeline is read, since that record may need the earlier ones of its timeline.
func (s *Store) Assess(ctx context.Context, old OldRecords) (need Need, err error) {
	last := old[len(old)-1]
	if len(s.carries(last, old)) > 0 || s.shards[last.Shard].hasUnreadable.Load() {
		at := s.AddressOf(&last)
		if last, err = s.readPast(ctx, at, last.Seq); err != nil {
			return need, err
		}
	}
	for _, c := range s.carries(last, old) {
		bytes := int64(last.size-len(last.Data)+len(c.Data)) + pastBytes
		if c.ID == "" {
			bytes = min(bytes, s.rewriteBytes(last))
		}
		if a, _ := last.Timeline.Action(c.ID); a.State.Settled() {
			need.Settled += bytes
		}
		need.Bytes += bytes
	}
	need.Last, need.Last.Data = last, nil
	return need, nil
}

// rewriteBytes is about the size of a record that only writes a timeline again. That may be far
// smaller than the last one, as when no more than the tombstones of its actions are left.
func (s *Store) rewriteBytes(last Record) int64 {
	rewritten := Record{Timeline: last.Timeline.AsOf(s.clock.Now(), s.Horizon()), metadata: metadata{Marks: last.Marks}}
	return int64(rewritten.encodedSize()) + pastBytes/2
}

// readPast reads a timeline's last record, which must be at seq or later. It spares the cache, which is for busy keys.
func (s *Store) readPast(ctx context.Context, at Address, seq uint64) (Record, error) {
	msg, err := s.lastMessage(ctx, at)
	if err != nil {
		return Record{}, err
	}
	if msg == nil || msg.Sequence < seq {
		return Record{}, ErrStaleRead
	}
	return Decode(at.number, msg.Sequence, msg.Header, msg.Data)
}

// carries returns the writes after which a timeline whose last record is given needs no old record.
func (s *Store) carries(last Record, old OldRecords) (carries []rules.Carry) {
	remembered := last.Timeline.AsOf(s.clock.Now(), s.Horizon())
	rewrite := old.at(last.Seq) != nil && (!remembered.Empty() || !last.OverwriteAt.IsZero())
	var copied []uint64
	for _, id := range last.Timeline.IDs() {
		pointers := last.Timeline.Pointers(id)
		payload, progress := old.at(pointers.Payload), old.at(pointers.Progress)
		if remembered.Pointers(id).Payload == 0 {
			a, _ := last.Timeline.Action(id)
			rewrite = rewrite || a.Undoable && (payload != nil || progress != nil)
			continue
		}
		// A series comes before its occurrences, and its carry takes their pointers along.
		if payload != nil && !slices.Contains(copied, payload.Seq) {
			carries, copied = append(carries, rules.Carry{ID: id, Data: payload.Data}), append(copied, payload.Seq)
		}
		if progress != nil {
			carries = append(carries, rules.Carry{ID: id, Part: rules.PartProgress, Data: progress.Data})
		}
		if pointers.HistoryApart && old.at(pointers.History) != nil {
			carries = append(carries, rules.Carry{ID: id, Part: rules.PartHistory})
		}
	}
	if len(carries) == 0 && rewrite {
		return []rules.Carry{{}}
	}
	return carries
}

// Carry writes to a timeline until its state needs no old record, and returns the record that has that state.
func (s *Store) Carry(ctx context.Context, old OldRecords, last Record) (Record, error) {
	at := s.AddressOf(&last)
	// A busy key would win every race against a carry that had to read its whole history each time.
	read := map[uint64]Record{}
	if err := at.locks.Lock(ctx, at.name); err != nil {
		return Record{}, err
	}
	defer at.locks.Unlock(at.name)
	for {
		carries := s.carries(last, old)
		if len(carries) == 0 {
			return last, nil
		}
		next, err := s.carryOne(ctx, at, old, last, carries[0], read)
		if errors.Is(err, errLostRace) {
			if err = retry.Pause(ctx, rand.N(time.Millisecond)); err == nil {
				next, err = s.readPast(ctx, at, last.Seq)
			}
		}
		if err != nil {
			return Record{}, err
		}
		last = next
	}
}

func (s *Store) carryOne(ctx context.Context, at Address, old OldRecords, last Record, c rules.Carry, read map[uint64]Record) (_ Record, err error) {
	command := carry{Carry: c}
	if pointers := last.Timeline.Pointers(c.ID); c.Part == rules.PartHistory || c.ID != "" && c.Part == rules.PartPayload && !pointers.HistoryApart {
		if command.past, err = s.gatherPast(ctx, last, *old.at(pointers.History), c.ID, read); err != nil {
			return Record{}, err
		}
	}
	d, err := newDraft(at, &last, Change{Decide: func(last *Record) (Next, error) {
		next, err := s.Decide(last, c)
		command.amend(&next.Record)
		return next, err
	}})
	if err != nil {
		return Record{}, err
	}
	// The timeline may have expired while its history was read. A write would keep its key on record for another retention.
	if len(s.carries(last, old)) == 0 {
		return last, nil
	}
	err = s.append(ctx, &d)
	return d.record, err
}

// gatherPast collects an action's whole history for the record that carries it, as no later cut collects it again. The
// map read keeps the records between tries, so that a lost race does not fetch them all again.
func (s *Store) gatherPast(ctx context.Context, last, holder Record, id string, read map[uint64]Record) ([]PastEvent, error) {
	past := slices.DeleteFunc(slices.Clone(holder.Past), func(p PastEvent) bool { return p.Event != nil && SubjectOf(p.Event) != id })
	add := func(record Record) {
		events := slices.DeleteFunc(record.OwnEvents(), func(p PastEvent) bool { return SubjectOf(p.Event) != id })
		if past = append(past, events...); len(events) == 0 {
			past = append(past, PastEvent{Seq: record.Seq})
		}
	}
	add(holder)
	walked := map[uint64]Record{}
	for record := last; record.Seq > holder.Seq && last.Number-record.Number <= KeptCommands && len(walked) < maxWalk; {
		record.Data, record.Timeline.Entries = nil, nil
		add(record)
		walked[record.Seq] = record
		earlier, known := read[record.Prev]
		if !known && record.Prev > holder.Seq {
			var err error
			if earlier, err = s.ReadAt(ctx, last, record.Prev); err != nil {
				return nil, err
			}
		}
		record = earlier
	}
	clear(read)
	maps.Copy(read, walked)
	slices.SortFunc(past, ComparePast)
	noted := 0
	for i, p := range slices.Backward(past) {
		past[i] = last.WithoutErased(p)
		if p.Event == nil {
			noted++
		}
		if p.Event == nil && noted > maxNoted || p.Event != nil && !last.Keeps(p) {
			past = slices.Delete(past, i, i+1)
		}
	}
	return past, nil
}

// carry is a [rules.Carry] with the history that goes along.
type carry struct {
	rules.Carry
	past []PastEvent
}

func (c carry) amend(next *Record) {
	if len(next.Events) == 0 {
		next.Number--
	}
	if next.Timeline.Pointers(c.ID) == (rules.Pointers{}) {
		return // The action has just expired.
	}
	// Only the fullest of timelines comes near the limit. It keeps the first event, which scheduled the action.
	for next.Past = c.past; len(next.Past) > 1 && next.encodedSize() > maxCarryBytes; {
		next.Past = slices.Delete(next.Past, 1, 2)
	}
}
