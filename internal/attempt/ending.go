package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/unless/unless/internal/rules"
)

// logSnoozesEvery bounds the log's lines for one kind, whose every action may snooze every second.
const logSnoozesEvery = time.Minute

// Causes with which a handler's context ends.
var (
	ErrStopped  = errors.New("unless: the action was asked to stop")
	ErrShutdown = errors.New("unless: the worker is shutting down")
	errTimedOut = fmt.Errorf("unless: the handler timed out: %w", context.DeadlineExceeded)
)

// resultOf turns a handler's error into what is recorded. A shutdown outranks any error, as it uses up no attempt.
func (r *Runner) resultOf(ctx context.Context, err error) rules.Finish {
	if err == nil {
		return rules.Finish{Ending: rules.EndSuccess}
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, ErrShutdown) {
		return rules.Finish{Ending: rules.EndShutdown}
	}
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		return rules.Finish{Ending: rules.EndSnooze, Snooze: snooze.For, Error: snooze.causeIn(err)}
	}
	result := rules.Finish{Ending: rules.EndError, Error: cmp.Or(err.Error(), "the handler returned an error with no text")}
	if errors.Is(cause, errTimedOut) {
		result.Error = fmt.Sprintf("timed out after %s: %s", r.Timeout, err)
	}
	if errors.Is(cause, rules.ErrLeaseLost) {
		result.Ending = rules.EndLost
	} else if _, ok := errors.AsType[*PermanentError](err); ok {
		result.Ending = rules.EndPermanent
	}
	return result
}

// PermanentError fails an action without further attempts.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// SnoozeError runs an action again later, without using up an attempt.
type SnoozeError struct {
	For   time.Duration
	Holds Scope
}

// Scope says which other actions a snooze holds back.
type Scope uint8

// The scopes.
const (
	HoldAction Scope = iota
	HoldTenant
	HoldKind
)

func (e *SnoozeError) Error() string { return "snoozed for " + e.For.String() }

// causeIn returns what the handler wrapped round the snooze or joined with it. The
// snooze's own words are left in only where they are in the middle of the text.
func (e *SnoozeError) causeIn(err error) string {
	const separators = ":;, \n"
	text := err.Error()
	if cause, ok := strings.CutSuffix(text, e.Error()); ok {
		return strings.TrimRight(cause, separators)
	}
	if cause, ok := strings.CutPrefix(text, e.Error()); ok {
		return strings.TrimLeft(cause, separators)
	}
	return text
}

// snoozeLog counts a kind's snoozes between the lines that tell of them.
type snoozeLog struct {
	mu       sync.Mutex
	loggedAt time.Time
	count    int
}

// add counts a snooze. If a line is due, it returns the number since the last line, and otherwise 0.
func (l *snoozeLog) add(now time.Time) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if now.Sub(l.loggedAt).Abs() >= logSnoozesEvery {
		count, l.count, l.loggedAt = l.count, 0, now
	}
	return count
}
