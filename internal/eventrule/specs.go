package eventrule

import (
	"slices"

	"github.com/unless/unless/internal/source"
)

// Specs returns the readers of a source: one for each kind that has a rule for it.
func Specs(name, stream string, fromStart bool, rules []Rule) []source.Spec {
	var specs []source.Spec
	for _, kind := range Kinds(rules, name) {
		own := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Kind != kind })
		specs = append(specs, source.Spec{
			Name: name, Stream: stream, FromStart: fromStart, Kind: kind,
			Translate: func(m source.Message) source.Event { return Translate(own, name, m) },
		})
	}
	return specs
}

// Translate is [FromMessage] and then [Apply].
func Translate(rules []Rule, sourceName string, m source.Message) source.Event {
	e, err := FromMessage(m)
	if err != nil {
		return SetAside(rules, sourceName, e, err)
	}
	return Apply(rules, sourceName, e)
}

// SetAside makes a malformed event unusable for every kind that reads the source, as it may be meant for any of them.
func SetAside(rules []Rule, sourceName string, e Event, cause error) source.Event {
	made := source.Event{Type: e.Type, ID: e.ID}
	for _, kind := range Kinds(rules, sourceName) {
		made.Unusable = append(made.Unusable, source.Unusable{Kind: kind, Cause: cause})
	}
	return made
}

// Kinds returns those that have a rule for a source.
func Kinds(rules []Rule, sourceName string) []string {
	var kinds []string
	for _, rule := range rules {
		if rule.reads(sourceName) && !slices.Contains(kinds, rule.Kind) {
			kinds = append(kinds, rule.Kind)
		}
	}
	return kinds
}
