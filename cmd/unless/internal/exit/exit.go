// Package exit has the errors that decide how the program ends: with which exit code, and with what advice.
package exit

import (
	"errors"
	"fmt"

	"github.com/unless/unless/action"
)

// The exit codes.
const (
	CodeDone     = 0
	CodeError    = 1
	CodeUsage    = 2
	CodeDeclined = 3
	CodeNotDone  = 4
)

// ErrDeclined ends a command that has printed its outcome, but could not do what was asked.
var ErrDeclined = errors.New("declined")

// ErrNotDone ends a command that has printed how far an action had come when the time to wait for it was up.
var ErrNotDone = errors.New("not done")

// ErrUnstopped ends a command that found nothing to stop, or left something running. The first is what a mistyped name
// looks like, so a script must not take either for a success.
var ErrUnstopped = fmt.Errorf("%w: something may still run", ErrDeclined)

// Declines reports whether an outcome leaves a command undone.
func Declines(outcome action.Outcome) bool {
	return outcome == action.TooLate || outcome == action.Stale || outcome == action.NotFound ||
		outcome == action.NotCompensable || outcome == action.Conflict
}

type usageError struct{ error }

// AsUsage marks an error as a mistake on the command line.
func AsUsage(err error) error { return usageError{err} }

// Usagef returns an error about a mistake on the command line.
func Usagef(format string, args ...any) error { return AsUsage(fmt.Errorf(format, args...)) }

// IsUsage reports whether an error is about a mistake on the command line.
func IsUsage(err error) bool { return errors.As(err, &usageError{}) }

type hintedError struct {
	error
	hint string
}

func (e hintedError) Unwrap() error { return e.error }

// WithHint adds to an error what to do next.
func WithHint(err error, format string, args ...any) error {
	return hintedError{err, fmt.Sprintf(format, args...)}
}

// Hint returns what [WithHint] has added to an error, or else nothing.
func Hint(err error) string {
	hinted, _ := errors.AsType[hintedError](err)
	return hinted.hint
}
