package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker/retry"
)

// The stream RESTORE exists while a restore is under way or unfinished, and no process opens the namespace meanwhile.
// Its last message says who is restoring. That process repeats it by compare-and-set, from time to time and just
// before each step that removes something. Deleting the stream is what finishes a restore.

const (
	claimRenewal = time.Second
	// claimLife is how long after its last message a claim may be taken over.
	claimLife = 6 * time.Second
	claimPoll = 250 * time.Millisecond
)

var (
	// ErrRestoring says that the namespace cannot be opened yet.
	ErrRestoring = errors.New("a backup is being restored into it")
	// ErrClaimLost says that another process has taken over a restore.
	ErrClaimLost = errors.New("another process has taken over the restore")

	errRestoreUnfinished = errors.New("a restore into it was interrupted; " +
		"to finish that, start `unless serve` with the same --restore, or call scheduler.Restore")
)

type claimNote struct {
	Holder string `json:"holder"`
	// Begun says that the namespace may have been changed. Until then, a claim that lapses means nothing.
	Begun bool `json:"begun,omitempty"`
}

// claimState is zero if there is no claim.
type claimState struct {
	claimNote
	seq  uint64
	live bool
}

func (s *Namespace) readClaim(ctx context.Context) (claimState, error) {
	return retry.Get(ctx, func(ctx context.Context) (state claimState, err error) {
		stream, err := s.handles.JS.Stream(ctx, s.StreamName("RESTORE"))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return state, nil
		}
		if err != nil {
			return state, err
		}
		info := stream.CachedInfo()
		if err := checkLed(info); err != nil {
			return state, err
		}
		msg, err := stream.GetLastMsgForSubject(ctx, s.Subject("restore"))
		if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			return state, nil
		}
		if err != nil {
			return state, err
		}
		state.seq = msg.Sequence
		state.live = info.TimeStamp.Sub(msg.Time) < claimLife
		return state, json.Unmarshal(msg.Data, &state.claimNote)
	})
}

// openUnlessRestoring calls open at a time when no restore has the namespace, before or after.
func (s *Namespace) openUnlessRestoring(ctx context.Context, open func() error) error {
	for {
		if err := s.awaitRestore(ctx); err != nil {
			return err
		}
		openErr := open()
		claim, err := s.readClaim(ctx)
		switch {
		case err != nil && openErr == nil:
			return err
		case !claim.live && !claim.Begun:
			return openErr
		}
		s.handles.Logs = nil
	}
}

func (s *Namespace) awaitRestore(ctx context.Context) error {
	for waited := false; ; waited = true {
		claim, err := s.readClaim(ctx)
		switch {
		case err != nil && waited && ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrRestoring, ctx.Err())
		case err != nil:
			return fmt.Errorf("look for a restore: %w", err)
		case !claim.live && !claim.Begun:
			return nil
		case !claim.live && !s.mayBeClustered():
			// A node of a cluster goes on waiting, as the node that is to finish the restore may need it for a quorum.
			return errRestoreUnfinished
		case !waited && claim.live:
			s.Logger.InfoContext(ctx, "waiting for another process to restore a backup")
		case !waited:
			s.Logger.WarnContext(ctx, "waiting for another process to restore a backup", "error", errRestoreUnfinished)
		}
		if err := retry.Pause(ctx, claimPoll); err != nil {
			return fmt.Errorf("%w: %w", ErrRestoring, err)
		}
	}
}

// claim is this process's right to restore.
type claim struct {
	ns *Namespace

	mu   sync.Mutex
	note claimNote
	seq  uint64
}

// takeClaim returns nil if another process has it.
func (s *Namespace) takeClaim(ctx context.Context, replicas int) (*claim, error) {
	state, err := s.readClaim(ctx)
	if err != nil || state.live {
		return nil, err
	}
	_, err = s.provide(ctx, jetstream.StreamConfig{
		Name: s.StreamName("RESTORE"), Subjects: []string{s.Subject("restore")},
		Discard: jetstream.DiscardNew, Replicas: replicas,
		// No sequence of an earlier such stream comes again, so a former holder cannot renew its claim.
		FirstSeq: uint64(time.Now().UnixMicro()),
	})
	if err != nil {
		return nil, err
	}
	c := &claim{ns: s, note: claimNote{Holder: nuid.Next(), Begun: state.Begun}, seq: state.seq}
	err = c.renew(ctx)
	if errors.Is(err, ErrClaimLost) {
		return nil, nil
	}
	return c, err
}

func (c *claim) renew(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, err := json.Marshal(c.note)
	if err != nil {
		return err
	}
	for backoff := (retry.Backoff{}); ; {
		brief, cancel := context.WithTimeout(ctx, retry.Patience)
		ack, err := c.ns.handles.JS.Publish(brief, c.ns.Subject("restore"), data, jetstream.WithExpectLastSequencePerSubject(c.seq))
		cancel()
		if err == nil {
			c.seq = ack.Sequence
			return nil
		}
		if !retry.Conflict(err) && !retry.Transient(err) {
			return err
		}
		// The message may have landed with no answer.
		state, err := c.ns.readClaim(ctx)
		if err != nil {
			return err
		}
		if state.Holder != c.note.Holder && (state.seq != c.seq || c.seq == 0) {
			return ErrClaimLost
		}
		c.seq = state.seq
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (c *claim) keepRenewing(ctx context.Context) error {
	for retry.Pause(ctx, claimRenewal) == nil {
		if err := c.renew(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *claim) hasBegun() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.note.Begun
}

func (c *claim) begin(ctx context.Context) error {
	c.mu.Lock()
	c.note.Begun = true
	c.mu.Unlock()
	return c.renew(ctx)
}

// deleteStream renews the claim before each try, so that it never removes what a successor has made.
func (c *claim) deleteStream(ctx context.Context, name string) error {
	err := retry.Do(ctx, func(ctx context.Context) error {
		if err := c.renew(ctx); err != nil {
			return err
		}
		return c.ns.handles.JS.DeleteStream(ctx, name)
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete the stream %s: %w", name, err)
	}
	return nil
}
