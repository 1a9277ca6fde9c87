package ruletest

import (
	"github.com/unless/unless/cmd/unless/internal/rule"
	"github.com/unless/unless/cmd/unless/internal/template"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
)

// unmet is a rule whose "event" matches, and whose "when" does not hold.
type unmet struct {
	Kind  string   `json:"kind"`
	Event string   `json:"event"`
	Paths []string `json:"paths"`
}

// translate returns what the rules make of a message, and which of them passed it over for their "when".
func translate(rules []rule.Rule, sourceName string, m source.Message) (source.Event, []unmet) {
	passedOver := []unmet{}
	var watched []eventrule.Rule
	for _, r := range rules {
		watcher := r.Rule
		watcher.Make = func(e eventrule.Event) (command.Command, bool, error) {
			if paths := r.When.Unmet(template.FieldsOf(e)); len(paths) > 0 {
				passedOver = append(passedOver, unmet{Kind: r.Kind, Event: r.Event, Paths: paths})
			}
			return r.Make(e)
		}
		watched = append(watched, watcher)
	}
	made := eventrule.Translate(watched, sourceName, m)
	return made, passedOver
}
