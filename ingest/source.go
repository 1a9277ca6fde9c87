// Package ingest schedules and cancels actions from events: "on order.placed, close the order in 30 minutes,
// unless order.paid comes".
//
// Functions such as [Schedule] and [Cancel] make rules, and [AddSource] applies them to the messages of a JetStream
// stream. The same rules can be given to package server, for events that are posted to it.
//
// A command is stamped with the time of its event, so events may come twice, late or out of order. An action does
// not start until its kind's sources have been read past its fire time, so a cancel that was published in time wins.
package ingest

import (
	"context"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
)

// Source is a JetStream stream of events, on the scheduler's broker.
type Source struct {
	// Name is 1 to 64 letters, digits, '_' or '-'. All processes share the position
	// that is stored under it, so keep it for good. The name "http" is taken.
	Name string
	// Stream is the name of the stream.
	Stream string
	// FromStart makes a new source begin with the stream's oldest message. By default, it
	// begins with those that are published after the first [AddSource] with its name.
	FromStart bool
}

// AddSource has [scheduler.Scheduler.Run] read a stream and apply the rules to each message.
// Every rule that matches gives its command.
//
// Call it before Run, and with the same rules in every process that handles their kinds.
// A process waits only for the sources that it was given.
func AddSource(ctx context.Context, s *scheduler.Scheduler, source Source, rules ...Rule) error {
	switch {
	case s == nil:
		return input.Refuse("scheduler", "is nil")
	case len(rules) == 0:
		return input.Refuse("rules", "are missing: the source %.64q needs at least one", source.Name)
	}
	checked, err := eventrule.Of(rules, s.Namespace())
	if err != nil {
		return err
	}
	return engine.Of(s).Sources.Add(ctx, eventrule.Specs(source.Name, source.Stream, source.FromStart, checked)...)
}
