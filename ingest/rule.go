package ingest

import (
	"errors"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// Rule gives a command for each event whose type matches its pattern. In a pattern, as in NATS,
// "*" stands for one word and a final ">" for one or more. [AddSource] refuses a rule that is not valid.
//
// A rule's function may be called more than once for an event, and for several events at once. So it must be quick,
// and its result must depend on the event alone. If it returns [ErrIgnore], the rule does nothing. After any other
// error or a panic, the event is set aside. The stats show the error's text, which is stored as a handler's is.
type Rule struct {
	ruleHandle //nolint:unused // eventrule.Of uses it, through an interface.
}

// ruleHandle is an alias, so that the embedded field is not exported.
type ruleHandle = eventrule.Handle //nolint:unused // eventrule.Of uses it, through an interface.

// ErrIgnore is what a rule's function returns for an event that is not for it.
var ErrIgnore = errors.New("unless: the event is not for this rule")

// Schedule returns a rule that gives [scheduler.Kind.Schedule], with the kind's defaults.
// A delay counts from the event's time.
//
// The mode keep is refused, also as the kind's default, because an event that comes twice could
// schedule what it did not the first time. Use debounce, with a [scheduler.MaxWait] that equals the delay.
func Schedule[T, D any](kind *scheduler.Kind[T], pattern string, f func(Event[D]) (scheduler.Item[T], error)) Rule {
	if kind != nil {
		var none T
		sample := command.NewSchedule(kind, "", none, rules.After(0), []scheduler.ScheduleOption{})
		if err := eventrule.CheckMode(sample.Mode); err != nil {
			return refused(err)
		}
	}
	return newRule(kind, pattern, f, func(item scheduler.Item[T]) command.Command {
		return command.NewSchedule(kind, item.Key, item.Payload, rules.When(item.When), item.Options)
	})
}

// Target is what a rule of [Cancel] cancels.
type Target struct {
	// Key and Options are the arguments of [scheduler.Kind.Cancel].
	Key     string
	Options []scheduler.CancelOption
}

// Cancel returns a rule that gives [scheduler.Kind.Cancel].
func Cancel[T, D any](kind *scheduler.Kind[T], pattern string, f func(Event[D]) (Target, error)) Rule {
	return newRule(kind, pattern, f, func(target Target) command.Command {
		return command.With(command.Command{Operation: command.Cancel, Key: target.Key}, target.Options)
	})
}

// Selection is what a rule of [CancelAll] cancels. It needs exactly one of Tag and Tenant.
type Selection struct {
	// Tag and Tenant are as in a [scheduler.Selector].
	Tag, Tenant string
	// Options are those of [scheduler.Scheduler.CancelAll].
	Options []scheduler.CancelOption
}

// CancelAll returns a rule that gives [scheduler.Scheduler.CancelAll], for the actions of one kind.
func CancelAll[T, D any](kind *scheduler.Kind[T], pattern string, f func(Event[D]) (Selection, error)) Rule {
	return newRule(kind, pattern, f, func(selection Selection) command.Command {
		c := command.With(command.Command{Operation: command.CancelAll}, selection.Options)
		return c.Selecting(kind.Name(), selection.Tag, selection.Tenant)
	})
}

func newRule[T, D, Result any](
	kind *scheduler.Kind[T], pattern string, f func(Event[D]) (Result, error), commandOf func(Result) command.Command,
) Rule {
	switch {
	case kind == nil:
		return refused(input.Refuse("kind", "is nil in the rule for %.64q", pattern))
	case f == nil:
		return refused(input.Refuse("function", "is nil in the rule for %.64q", pattern))
	}
	if command.CheckPayloadType[D]() != nil {
		return refused(input.Refuse("data",
			"would stay empty in the rule for %.64q: its type has a struct with no exported field", pattern))
	}
	rule := eventrule.Rule{Kind: kind.Name(), Namespace: kind.Scheduler().Namespace(), Event: pattern}
	rule.Make = func(e eventrule.Event) (command.Command, bool, error) {
		typed, err := eventOf[D](e)
		if err != nil {
			return command.Command{}, false, err
		}
		result, err := f(typed)
		switch {
		case errors.Is(err, ErrIgnore):
			return command.Command{}, false, nil
		case err != nil:
			return command.Command{}, false, err
		}
		return commandOf(result), true, nil
	}
	return eventrule.Attach[Rule](rule, nil)
}

func refused(err error) Rule { return eventrule.Attach[Rule](eventrule.Rule{}, err) }
