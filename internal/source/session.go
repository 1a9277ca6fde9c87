package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// A batch is all that has arrived, within these bounds.
	batchMessages = 2000
	batchBytes    = 16 << 20

	tick = 200 * time.Millisecond
	// storeEvery is how much is read again after a crash. No one waits for the stored position, and each write is a sync.
	storeEvery = time.Second
	// lookEvery is how often a quiet stream is checked for messages that it has dropped.
	lookEvery = 10 * time.Second
	// droppedTroubleLife is how long health tells of dropped events. The stats keep their count.
	droppedTroubleLife = 10 * time.Minute
)

var errOtherStream = errors.New("the stream was made anew, or has gone back")

// session is one stretch of reading, from the stored position to the first error.
type session struct {
	*reader
	key    positionKey
	stream jetstream.Stream

	position position
	// revision is that of the stored position, and unstored says that this one differs from it.
	revision uint64
	unstored bool
	storedAt time.Time
	// activeAt is when a batch last ended, or the stream was last looked at.
	activeAt time.Time
	retries  retries
	// worked says that a batch was given, or the stream was seen to have nothing more.
	worked bool
}

// stored is a message with its place in the stream.
type stored struct {
	seq   uint64
	at    time.Time
	bytes int64
	Message
}

func (s *session) run(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	defer s.storeAtEnd(ctx)
	s.show()
	arrivals, room := make(chan stored, batchMessages), semaphore.NewWeighted(batchBytes)
	after := s.position.Seq
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.follow(running, after, arrivals, room) })
	group.Go(func() error { return s.work(running, arrivals, room) })
	return group.Wait()
}

func (s *session) open(ctx context.Context) (err error) {
	spec := *s.spec.Load()
	s.position, s.revision, err = s.begin(ctx, s.key, spec)
	if err != nil {
		return err
	}
	// Storing it again shows whether the read was stale, and acknowledges what a crash has left unacknowledged.
	s.unstored = true
	s.stream, err = s.openStream(ctx, spec)
	if err != nil {
		return err
	}
	fits, err := s.position.fits(ctx, s.stream)
	if fits || err != nil {
		return err
	}
	if !s.position.Created.IsZero() {
		s.Namespace.Logger.WarnContext(ctx, "a source's stream is not the one that was read before, so reading goes on by time",
			"source", spec.Name, "kind", spec.Kind, "stream", spec.Stream, "after", s.position.At)
	}
	lost, err := s.position.moveTo(ctx, s.stream)
	s.noteDropped(ctx, lost)
	return err
}

func (s *session) follow(ctx context.Context, after uint64, arrivals chan<- stored, room *semaphore.Weighted) error {
	return s.Namespace.FollowUsersStream(ctx, s.stream, after, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		arrival := stored{
			seq: meta.Sequence.Stream, at: meta.Timestamp, bytes: min(int64(len(msg.Data())), batchBytes),
			Message: s.message(msg.Subject(), msg.Headers(), msg.Data(), meta.Timestamp),
		}
		if err := room.Acquire(ctx, arrival.bytes); err != nil {
			return err
		}
		select {
		case arrivals <- arrival:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (s *session) work(ctx context.Context, arrivals <-chan stored, room *semaphore.Weighted) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		var err error
		select {
		case first := <-arrivals:
			batch, bytes := takeBatch(first, arrivals)
			err = s.giveBatch(ctx, batch)
			room.Release(bytes)
		case <-ticker.C:
			err = s.keepUp(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

func takeBatch(first stored, arrivals <-chan stored) (batch []stored, bytes int64) {
	batch = append(batch, first)
	for range len(arrivals) {
		batch = append(batch, <-arrivals)
	}
	for _, msg := range batch {
		bytes += msg.bytes
	}
	return batch, bytes
}

// giveBatch moves the position only if every command of the batch was answered.
func (s *session) giveBatch(ctx context.Context, batch []stored) error {
	translate := s.spec.Load().Translate
	events := make([]Event, len(batch))
	for i, msg := range batch {
		events[i] = translate(msg.Message)
	}
	results, err := s.giveEvents(ctx, events)
	if err != nil {
		return err
	}
	var refused refusals
	for i, msg := range batch {
		s.passOver(ctx, msg.seq-1, time.Time{})
		s.advance(msg.seq, msg.at)
		s.account(ctx, msg.seq, events[i], results[i], &refused)
	}
	s.keepRefused(ctx, refused)
	s.noteWork(ctx)
	return nil
}

// giveEvents returns an error if a command got no answer.
func (s *session) giveEvents(ctx context.Context, events []Event) ([][]Result, error) {
	deliveries, results := deliveriesOf(events)
	s.giveAll(ctx, deliveries, keepOrder)
	for _, d := range deliveries {
		if d.result.unanswered() && !errors.Is(d.result.Err, errNotTried) {
			return nil, d.result.Err
		}
	}
	return results, ctx.Err()
}

func (s *session) advance(seq uint64, at time.Time) {
	s.position.Seq = max(s.position.Seq, seq)
	if at.After(s.position.At) {
		s.position.At = at
	}
	s.unstored = true
}

// passOver moves the position to seq, if the stream has nothing more up to there.
func (s *session) passOver(ctx context.Context, seq uint64, at time.Time) {
	if seq > s.position.Seq {
		s.noteDropped(ctx, seq-s.position.Seq)
	}
	if seq > s.position.Seq || at.After(s.position.At) {
		s.advance(seq, at)
	}
}

func (s *session) noteDropped(ctx context.Context, count uint64) {
	if count == 0 {
		return
	}
	s.position.Dropped += count
	err := fmt.Errorf("the stream %s has dropped messages before they were read, %d in all, so a schedule or a cancel "+
		"may be missing; give it higher limits", s.position.Stream, s.position.Dropped)
	s.Namespace.Health.ReportFor(ctx, droppedTroubleLife, health.DroppedEvents, s.spec.Load().title(), err)
}

func (s *session) noteWork(ctx context.Context) {
	s.activeAt, s.worked = time.Now(), true
	s.report(ctx, nil)
	s.show()
}

func (s *session) show() {
	s.progress.update(func(now *standing) { *now = standing{owned: true, open: true, position: s.position} })
}

// keepUp does whatever is due apart from reading.
func (s *session) keepUp(ctx context.Context) error {
	quiet := time.Since(s.activeAt)
	if quiet > lookEvery || quiet > tick && s.progress.isAwaited() {
		if err := s.look(ctx); err != nil {
			return err
		}
	}
	if err := s.retryIfDue(ctx); err != nil {
		return err
	}
	s.unstored = s.unstored || slices.ContainsFunc(s.position.Recent, s.hasExpired)
	if !s.unstored || time.Since(s.storedAt) < storeEvery {
		return nil
	}
	// Full storage must not stop the reading, since starts wait for that. Only a crash would then repeat more.
	if err := s.store(ctx); !retry.Full(err) {
		return err
	}
	return nil
}

// look finds what no delivery can show: that the stream's last messages are gone, or that it is another stream.
func (s *session) look(ctx context.Context) error {
	stream, err := s.Namespace.UsersStream(ctx, s.position.Stream)
	if err != nil {
		return err
	}
	fits, err := s.position.fits(ctx, stream)
	if err != nil {
		return err
	}
	if !fits {
		return errOtherStream
	}
	unread, err := next(ctx, stream, s.position.Seq+1)
	if err != nil || unread != nil {
		return err
	}
	state := stream.CachedInfo().State
	s.passOver(ctx, state.LastSeq, state.LastTime)
	s.noteWork(ctx)
	return nil
}

func (s *session) store(ctx context.Context) error {
	s.storedAt = time.Now()
	s.position.Recent = s.asidesToStore(ctx, s.position.Recent)
	revision, err := s.key.store(ctx, s.position, s.revision)
	if err != nil {
		return err
	}
	s.revision, s.unstored = revision, false
	return s.acknowledge(ctx, s.stream, *s.spec.Load(), s.position.lowestNeeded())
}

// storeAtEnd only saves the next session from repeating some commands.
func (s *session) storeAtEnd(ctx context.Context) {
	if s.unstored && s.conn.IsConnected() {
		_ = s.store(context.WithoutCancel(ctx))
	}
}
