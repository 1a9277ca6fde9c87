package config

import (
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/subscriptions/cloudevent"
)

// ofCommands has the events that a rule's command can cause at once. A circle through any other event, such as
// TaskCompleted, runs an action on each round, which is a recurrence that its author may well mean.
var ofCommands = []action.EventType{
	action.TaskScheduled, action.TaskDebounced, action.TaskCancelled, action.CancelRecorded,
	action.PauseRecorded, action.TaskRescheduled,
	action.SeriesDeclared, action.SeriesRedeclared, action.SeriesCancelled,
}

// step says that a command on a kind can cause an event which a subscription sends, and a rule of the next kind takes.
type step struct {
	subscription, kind, next, eventType string
}

// checkLoops refuses subscriptions and rules that would feed each other without end, and fill the storage.
func (c *Config) checkLoops() {
	steps := c.steps()
	for _, first := range steps {
		t := c.subscriptions[first.subscription].table
		if !t.hasMistake() && leadsTo(steps, first.next, first.kind) {
			t.blame("types", "it sends %s, which a rule of kinds.%s takes, and that can cause the same event again "+
				"without end; narrow the rule's event, or these types", first.eventType, first.next)
		}
	}
}

func (c *Config) steps() (steps []step) {
	rules := c.Rules()
	for _, kind := range c.Kinds() {
		for _, event := range ofCommands {
			eventType := cloudevent.Type(kind, event)
			for _, rule := range rules {
				if !eventrule.Matches(rule.Event, eventType) {
					continue
				}
				for _, name := range c.subscriptionNames() {
					if c.subscriptions[name].config.Chooses(kind, event) {
						steps = append(steps, step{name, kind, rule.Kind, eventType})
					}
				}
			}
		}
	}
	return steps
}

func leadsTo(steps []step, from, to string) bool {
	reached := []string{from}
	for i := 0; i < len(reached); i++ {
		for _, s := range steps {
			if s.kind == reached[i] && !slices.Contains(reached, s.next) {
				reached = append(reached, s.next)
			}
		}
	}
	return slices.Contains(reached, to)
}
