package config

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
)

// The values of "from", in a source or a subscription.
const (
	fromNew   = "new"
	fromStart = "start"
)

// stream is one [sources.NAME].
type stream struct {
	table     *table
	name      string
	fromStart bool
}

// Sources returns the names of the sources, in order.
func (c *Config) Sources() []string { return slices.Sorted(maps.Keys(c.streams)) }

// Specs returns the readers of all sources.
func (c *Config) Specs() []source.Spec {
	var specs []source.Spec
	rules := c.Rules()
	for _, name := range c.Sources() {
		s := c.streams[name]
		specs = append(specs, eventrule.Specs(name, s.name, s.fromStart, rules)...)
	}
	return specs
}

func readSources(doc *document, settings map[string]sourceSettings) map[string]stream {
	streams := map[string]stream{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		t := &table{doc: doc, section: "sources", name: name}
		streams[name] = t.stream(settings[name])
	}
	return streams
}

func (t *table) stream(s sourceSettings) stream {
	if t.checkName() && t.name == source.HTTP {
		t.blame("", "the name stands for the events that are posted to /v1/ingest; choose another")
	}
	switch {
	case s.Stream == "":
		t.blame("stream", `stream is missing; give the name of a JetStream stream, such as "ORDERS"`)
	case strings.ContainsAny(s.Stream, `.*>/\`) || strings.ContainsFunc(s.Stream, unicode.IsSpace):
		t.blameValue("stream", `the name of a JetStream stream, such as "ORDERS", and not a subject`)
	}
	return stream{table: t, name: s.Stream, fromStart: t.fromStart(s.From)}
}

func (t *table) fromStart(from string) bool {
	if t.has("from") && from != fromNew && from != fromStart {
		t.blameValue("from", `"new" or "start"`)
	}
	return from == fromStart
}

func (c *Config) checkSourcesAreUsed() {
	rules := c.Rules()
	for _, name := range c.Sources() {
		reads := func(r eventrule.Rule) bool { return r.Source == "" || r.Source == name }
		if t := c.streams[name].table; !slices.ContainsFunc(rules, reads) && !t.hasMistake() {
			t.blame("", "no rule reads this source; add a [[kinds.NAME.on]], or remove the source")
		}
	}
}

// SpecsOfLeavingKinds returns the readers whose kinds the next configuration neither reads events for, nor delivers alike.
func (c *Config) SpecsOfLeavingKinds(next *Config) []source.Spec {
	kept := next.Specs()
	return slices.DeleteFunc(c.Specs(), func(spec source.Spec) bool {
		isRead := slices.ContainsFunc(kept, func(other source.Spec) bool { return other.Kind == spec.Kind })
		return isRead || c.DeliversAlike(next, spec.Kind)
	})
}

// refuseSources is for a broker that no other program can reach. It returns all the file's mistakes, if there are sources.
func (c *Config) refuseSources() Mistakes {
	var mistakes Mistakes
	for _, name := range c.Sources() {
		t := c.streams[name].table
		t.blame("stream", "stream can have no publisher, as the embedded broker has no port; give --nats or --broker-listen")
		mistakes = t.doc.mistakes
	}
	return mistakes
}
