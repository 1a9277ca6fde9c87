package attempt

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// maxTokenBytes allows for a key and an id in which JSON escapes every byte.
const maxTokenBytes = 8 << 10

// maxPortableDepth is well within what the recursive parsers of other languages can read. Only Go can store a deeper payload.
const maxPortableDepth = 200

// RemoteToken is what a worker in another program holds of its attempt. No server remembers it, so any can take its next step.
//
// The log has only a hash of its secret, as the attempt's claim. So one who reads the log cannot renew or finish the attempt.
// The other fields are not signed: a worker that changes them can disturb only its own attempt and its own kind's limits.
type RemoteToken struct {
	Kind   string `json:"kind"`
	Key    string `json:"key"`
	ID     string `json:"id"`
	Secret string `json:"secret"`
	// Seq is the record of the claim. Grant, unless it is 0, has the attempt's place under the limits on concurrency.
	Seq   uint64 `json:"seq"`
	Grant uint64 `json:"grant,omitempty"`
	// StartedAt and TimesOutAt are in Unix microseconds. The second is 0 for never.
	StartedAt  int64 `json:"at"`
	TimesOutAt int64 `json:"until,omitempty"`
}

// String gives the text that a worker is to treat as opaque.
func (t RemoteToken) String() string {
	data, _ := json.Marshal(t) // Strings and numbers cannot fail.
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseRemoteToken reads what [RemoteToken.String] gave. It refuses other text, for the given field, and never quotes it.
func ParseRemoteToken(field, text string) (t RemoteToken, err error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if len(text) > maxTokenBytes || err != nil || json.Unmarshal(data, &t) != nil || t.Secret == "" ||
		rules.Validate(t.Kind, t.Key, rules.Upkeep{}, time.Time{}) != nil {
		return RemoteToken{}, input.Refuse(field, "must be as a claim gave it")
	}
	return t, nil
}

func (t RemoteToken) token() Token {
	hash := sha256.Sum256([]byte(t.Secret))
	return Token{Kind: t.Kind, Key: t.Key, Claim: base64.RawURLEncoding.EncodeToString(hash[:16])}
}

// Job is an attempt that has been claimed for a worker in another program.
type Job struct {
	Token      RemoteToken
	Action     action.Action
	Payload    []byte
	LeaseUntil time.Time
	// Scheduled is the event that made the action, with its trace and baggage.
	Scheduled action.Event
}

// ClaimRemote is [Runner.Run] for a worker in another program: it stops short of the handler, and returns the job
// for that worker, if there is one. Nothing here renews its lease.
func (r *Runner) ClaimRemote(handling, recording context.Context, seen eventlog.Record, hooks Hooks) (Job, bool) {
	t := RemoteToken{Kind: seen.Timeline.Kind, Key: seen.Timeline.Key, Secret: rand.Text()}
	record, err := r.Claim(handling, t.token(), seen, r.termsWith(hooks))
	hooks.AfterClaim(record, err)
	claimed, ok := record.Timeline.Attempt(t.token().Claim)
	if !ok {
		return Job{}, false
	}
	a := &Running{Attempt: claimed, runner: r, recording: recording, token: t.token()}
	a.last = record
	loaded, err := history.Load(handling, r.Store, seen, claimed)
	a.Payload, a.Progress = loaded.Payload, loaded.Progress
	if err == nil {
		err = a.decode(handling)
	}
	if err == nil {
		err = checkPortable(a.Payload)
	}
	if err == nil && claimed.Undo {
		err = errors.New("a worker that pulls has no undo")
	}
	if err == nil {
		err = hooks.BeforeStart(handling)
	}
	if err != nil {
		a.finish(r.resultOf(handling, err))
		return Job{}, false
	}
	now := r.Clock.Now()
	t.ID, t.Seq, t.StartedAt = claimed.Action.ID, record.Seq, now.UnixMicro()
	if r.Timeout > 0 {
		t.TimesOutAt = now.Add(r.Timeout).UnixMicro()
	}
	r.Telemetry.RecordLateness(handling, t.Kind, now.Sub(seen.Timeline.RunAt()))
	shown := r.Store.Coder.DecodeAction(handling, claimed.Action)
	return Job{Token: t, Action: shown, Payload: a.Payload, LeaseUntil: claimed.LeaseUntil, Scheduled: loaded.Scheduled}, true
}

// checkPortable fails a payload for which a worker would reject the answer to its claim, with all the other jobs in it.
func checkPortable(payload []byte) error {
	if len(payload) > 0 && !json.Valid(payload) {
		return errors.New("the payload is not JSON, so no worker can be given it")
	}
	if refusal, ok := errors.AsType[*action.InputError](command.CheckUnicode("payload", payload)); ok {
		return fmt.Errorf("the payload %s, so no worker can be given it", refusal.Problem)
	}
	if command.Depth(payload) > maxPortableDepth {
		return fmt.Errorf("the payload is nested more than %d deep, so no worker can be given it", maxPortableDepth)
	}
	return nil
}

// Status is how a remote attempt stands.
type Status string

// The statuses.
const (
	StatusRunning Status = "running"
	// StatusStop says that a cancel or the kind's timeout has asked the attempt to end.
	StatusStop Status = "stop"
	// StatusLost says that the attempt is over: it was taken back, or has been finished.
	StatusLost Status = "lost"
)

// Heartbeat is the answer to the renewal of a remote attempt. LeaseUntil is zero if it is lost.
type Heartbeat struct {
	Status     Status
	LeaseUntil time.Time
}

// RenewRemote extends the lease, unless the attempt has timed out: one that ignores that must not hold its action for ever.
func (c Claims) RenewRemote(ctx context.Context, t RemoteToken) (Heartbeat, error) {
	var record eventlog.Record
	var err error
	timedOut := t.TimesOutAt != 0 && c.Store.Now().UnixMicro() >= t.TimesOutAt
	if timedOut {
		record, err = c.Store.Last(ctx, t.Kind, t.Key)
	} else {
		record, err = c.Renew(ctx, t.token(), c.Store.KnownSince(t.Kind, t.Key, t.Seq), rules.Progress{})
	}
	switch held, ok := record.Timeline.Attempt(t.token().Claim); {
	case err != nil && !errors.Is(err, rules.ErrLeaseLost):
		return Heartbeat{}, err
	case !ok:
		return Heartbeat{Status: StatusLost}, nil
	case held.Stopping || timedOut:
		return Heartbeat{StatusStop, held.LeaseUntil}, nil
	default:
		return Heartbeat{StatusRunning, held.LeaseUntil}, nil
	}
}

// IsLeased reports whether a remote attempt is running under a lease that has not lapsed.
func (c Claims) IsLeased(ctx context.Context, t RemoteToken) (bool, error) {
	record, err := c.Store.Last(ctx, t.Kind, t.Key)
	held, ok := record.Timeline.Attempt(t.token().Claim)
	return ok && held.LeaseUntil.After(c.Store.Now()), err
}

// Finished is the answer to the result of a remote attempt.
type Finished struct {
	// Recorded says that a result of this token is on record, and Repeated that it already was.
	Recorded, Repeated bool
	// Action is as it stands now. It is zero if the attempt is lost, or the key has forgotten it.
	Action   action.Action
	Standing rules.Standing
}

// FinishRemote records the result. A repeat changes nothing, and is told apart from an attempt that was taken back by the action's history.
func (c Claims) FinishRemote(ctx context.Context, t RemoteToken, result rules.Finish) (Finished, error) {
	if result.Ending == rules.EndError || result.Ending == rules.EndPermanent {
		result.Error = cmp.Or(result.Error, "the worker gave no text for its error")
	}
	record, err := c.Finish(ctx, t.token(), c.Store.KnownSince(t.Kind, t.Key, t.Seq), c.encoded(ctx, t.token(), result))
	if err == nil {
		// The token's id is not to be trusted, so the write says which action it was.
		for _, event := range record.Events {
			if event.Attempt != 0 {
				after, _ := record.Timeline.Action(event.ActionID)
				return c.finished(ctx, record.Timeline, after), nil
			}
		}
		return Finished{Recorded: true}, nil
	}
	after, remembered := record.Timeline.Since(c.Store.Horizon()).Action(t.ID)
	if !errors.Is(err, rules.ErrLeaseLost) {
		return Finished{}, err
	} else if !remembered {
		return Finished{}, nil
	}
	ending, err := history.EndOfAttempt(ctx, c.Store, record, t.ID, t.token().Claim, t.Seq)
	if err != nil || ending == nil || rules.Ending(ending.Reason) == rules.EndLost {
		return Finished{}, err
	}
	finished := c.finished(ctx, record.Timeline, after)
	finished.Repeated = true
	return finished, nil
}

func (c Claims) finished(ctx context.Context, t rules.Timeline, a action.Action) Finished {
	return Finished{Recorded: true, Action: c.Store.Coder.DecodeAction(ctx, a), Standing: t.Standing(a.ID)}
}
