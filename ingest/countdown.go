package ingest

import (
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// Countdown is what a rule of [PauseCountdown] or [ResumeCountdown] is about.
type Countdown struct {
	// Key and Options are the arguments of [scheduler.Kind.ResumeCountdown].
	Key     string
	Options []scheduler.StampOption
}

// PauseCountdown returns a rule that gives [scheduler.Kind.PauseCountdown]. The pause begins at the event's time,
// and lasts for d at most.
func PauseCountdown[T, D any](
	kind *scheduler.Kind[T], pattern string, d time.Duration, f func(Event[D]) (Countdown, error),
) Rule {
	if err := input.ValidatePause(d); err != nil {
		return refused(err)
	}
	return newRule(kind, pattern, f, func(c Countdown) command.Command { return c.command(command.Pause, &d) })
}

// ResumeCountdown returns a rule that gives [scheduler.Kind.ResumeCountdown].
func ResumeCountdown[T, D any](kind *scheduler.Kind[T], pattern string, f func(Event[D]) (Countdown, error)) Rule {
	return newRule(kind, pattern, f, func(c Countdown) command.Command { return c.command(command.Resume, nil) })
}

func (c Countdown) command(operation command.Operation, d *time.Duration) command.Command {
	return command.With(command.Command{Operation: operation, Key: c.Key, PauseOf: rules.OfCountdown, For: d}, c.Options)
}
