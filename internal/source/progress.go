package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// longestAnswer is how long a reader keeps a question before it says that it is still behind.
	longestAnswer = time.Second
	// takeOverTime is how long a source may have no reader before that is an error. It outlasts a dead owner's lease.
	takeOverTime = 8 * time.Second
	// maxQuestions bounds the questions that a reader keeps. Each process has one at a time.
	maxQuestions = 1000
)

var errNoReader = errors.New("no process answers as its reader")

// end is where a stream ended at some moment. The time tells it from the same sequence of a stream that was made anew.
type end struct {
	Stream string    `json:"stream"`
	Seq    uint64    `json:"seq"`
	At     time.Time `json:"at"`
}

// answer says whether a reader has reached an end.
type answer struct {
	Reached bool   `json:"reached,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// standing is what a reader shows of its work.
type standing struct {
	owned bool
	// open says that the stream is being read, and the position is known.
	open     bool
	position position
	// retrying says that refused commands are being given again. One of them may replace what another has just scheduled.
	retrying bool
	problem  error
}

func (s standing) reached(e end) bool {
	p := s.position
	return s.open && !s.retrying && p.Stream == e.Stream && p.Seq >= e.Seq && !p.At.Before(e.At)
}

// progress lets others wait for a reader.
type progress struct {
	turn sync.Mutex

	mu  sync.Mutex
	now standing
	// changed is closed at the next update, if anyone waits for that.
	changed chan struct{}
}

func (p *progress) update(change func(*standing)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.now)
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *progress) standing() standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *progress) isAwaited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed != nil
}

// look answers now, or else returns a channel that is closed when the answer may have changed.
func (p *progress) look(e end) (answer, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.now.owned:
		return answer{}, nil
	case p.now.problem != nil:
		return answer{Problem: p.now.problem.Error()}, nil
	case p.now.open && p.now.position.Stream != e.Stream:
		return answer{Problem: "another process reads it from the stream " + p.now.position.Stream}, nil
	case p.now.reached(e):
		return answer{Reached: true}, nil
	}
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return answer{}, p.changed
}

func (p *progress) await(ctx context.Context, e end) answer {
	ctx, cancel := context.WithTimeout(ctx, longestAnswer)
	defer cancel()
	for {
		found, changed := p.look(e)
		if changed == nil {
			return found
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return answer{}
		}
	}
}

// catchUp returns once the reader, in whichever process, has reached the stream's present end.
// That end stays fixed meanwhile, so a steady flow cannot keep it waiting.
func (r *reader) catchUp(ctx context.Context) error {
	target, err := r.streamEnd(ctx)
	if err != nil {
		return err
	}
	answeredAt := time.Now()
	for backoff := (retry.Backoff{}); ; {
		found, err := r.ask(ctx, target)
		switch {
		case found.Reached:
			return nil
		case found.Problem != "":
			return errors.New(found.Problem)
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && time.Since(answeredAt) > takeOverTime:
			return fmt.Errorf("%w: %w", errNoReader, err)
		case err != nil:
			_ = backoff.Wait(ctx)
			continue
		}
		answeredAt = time.Now()
		// A stream that has gone back meanwhile may never have that end again.
		present, err := r.streamEnd(ctx)
		if err != nil {
			return err
		}
		if present.Seq < target.Seq {
			target = present
		}
	}
}

func (r *reader) streamEnd(ctx context.Context) (end, error) {
	name := r.spec.Load().Stream
	stream, err := r.Namespace.UsersStream(ctx, name)
	if err != nil {
		return end{}, err
	}
	state := stream.CachedInfo().State
	if state.Msgs == 0 {
		return end{Stream: name, Seq: state.LastSeq}, nil
	}
	return end{Stream: name, Seq: state.LastSeq, At: state.LastTime}, nil
}

func (r *reader) ask(ctx context.Context, target end) (found answer, err error) {
	if r.progress.standing().owned {
		return r.progress.await(ctx, target), nil
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	question, err := json.Marshal(target)
	if err != nil {
		return found, err
	}
	reply, err := r.conn.RequestWithContext(ctx, r.questionSubject(), question)
	if err != nil {
		return found, err
	}
	err = json.Unmarshal(reply.Data, &found)
	return found, err
}

func (r *reader) questionSubject() string {
	return r.Namespace.Subject("source", r.spec.Load().address())
}

// answerOthers answers the other processes until stop is called.
func (r *reader) answerOthers(ctx context.Context) (stop func(), err error) {
	room := semaphore.NewWeighted(maxQuestions)
	sub, err := r.conn.Subscribe(r.questionSubject(), func(msg *nats.Msg) {
		var target end
		if json.Unmarshal(msg.Data, &target) != nil || room.Acquire(ctx, 1) != nil {
			return
		}
		go func() {
			defer room.Release(1)
			reply, _ := json.Marshal(r.progress.await(ctx, target))
			_ = msg.Respond(reply) // Whoever hears nothing asks again.
		}()
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = sub.Unsubscribe() }, nil
}
