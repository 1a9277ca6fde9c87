package broker

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// NudgeRollCall asks every running process to call [Roster.Answer].
	NudgeRollCall = "rollcall"
	nudgePresent  = "present"

	// A round is a roll call, the wait for its answers, and a rest. It takes about a second.
	answerWait = 250 * time.Millisecond
	roundRest  = 750 * time.Millisecond
	// missedRounds is how many rounds a process may miss before it counts as gone. Counting rounds
	// and not seconds means that an outage of the broker, or a stall here, drops no one.
	missedRounds = 3
	// rosterLife is how long after the last round the roster is still believed.
	rosterLife = 5 * time.Second
	// maxProcesses bounds the answers that are kept.
	maxProcesses = 10_000
)

// LocalKinds says what this process serves. A kind is served but not handled while no worker pulls it.
type LocalKinds interface {
	Handles(kind string) bool
	// Served maps each kind that is served to whether it is handled.
	Served() map[string]bool
	Limits(kind string) KindLimits
}

// Roster knows which kinds any process of the namespace handles. It learns of other
// processes only while [Roster.Run] runs. It is safe for concurrent use.
type Roster struct {
	// Local is set before the roster is used.
	Local LocalKinds

	ns      *Namespace
	process string
	// running lets one call of Run work at a time, and tried is closed after its first round.
	running, tried chan struct{}
	markTried      func()

	mu      sync.RWMutex
	answers map[string]answer
	round   int
	roundAt time.Time
}

type answer struct {
	Process string                `json:"process"`
	Kinds   map[string]bool       `json:"kinds"`
	Limits  map[string]KindLimits `json:"limits,omitempty"`
	round   int
}

func newRoster(ns *Namespace) *Roster {
	r := &Roster{ns: ns, process: nuid.Next(), running: make(chan struct{}, 1), tried: make(chan struct{}), answers: map[string]answer{}}
	r.markTried = sync.OnceFunc(func() { close(r.tried) })
	return r
}

// Answer tells the other processes what this one serves.
func (r *Roster) Answer() {
	kinds := r.Local.Served()
	data, _ := json.Marshal(answer{Process: r.process, Kinds: kinds, Limits: r.localLimits(kinds)})
	r.ns.Nudge(nudgePresent, data)
}

func (r *Roster) hear(data []byte) {
	var a answer
	if json.Unmarshal(data, &a) != nil || a.Process == r.process {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.answers[a.Process]; known || len(r.answers) < maxProcesses {
		a.round = r.round
		r.answers[a.Process] = a
	}
}

// Run calls the roll until the context ends. A user who may not send or hear nudges learns nothing.
func (r *Roster) Run(ctx context.Context) error {
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
	case <-ctx.Done():
		return nil
	}
	defer r.markTried()
	if r.ns.cannotRun {
		return nil
	}
	stop, err := r.ns.OnNudge(nudgePresent, r.hear)
	if err != nil {
		return err
	}
	defer stop()
	for {
		r.callRoll(ctx)
		r.markTried()
		if retry.Pause(ctx, roundRest) != nil {
			break
		}
	}
	return nil
}

// callRoll lets a round that fails go uncounted. Health reports the broker's trouble.
func (r *Roster) callRoll(ctx context.Context) {
	if !r.ns.handles.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	r.ns.Nudge(NudgeRollCall, nil)
	if retry.Pause(ctx, answerWait) != nil {
		return
	}
	// Only an answer of the broker shows that silence means that no one is there.
	if r.ns.handles.Conn.FlushWithContext(ctx) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.answers, func(_ string, a answer) bool { return r.round-a.round >= missedRounds })
	r.round, r.roundAt = r.round+1, time.Now()
}

// Kinds returns the set of kinds that any process serves.
func (r *Roster) Kinds() map[string]bool {
	kinds := r.Local.Served()
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, a := range r.answers {
		for kind, handled := range a.Kinds {
			kinds[kind] = kinds[kind] || handled
		}
	}
	return kinds
}

// Tried is closed once the first roll call is over, whether or not it succeeded.
func (r *Roster) Tried() <-chan struct{} { return r.tried }

// Handled reports whether any process handles a kind, or nil if that is not known. It asks nothing of the broker.
func (r *Roster) Handled(kind string) *bool {
	if r.Local.Handles(kind) {
		return new(true)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if time.Since(r.roundAt) > rosterLife {
		return nil
	}
	for _, a := range r.answers {
		if a.Kinds[kind] {
			return new(true)
		}
	}
	return new(false)
}
