package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/rule"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/source"
)

// LoadRules reads a file without the secrets that it names, so the result is good only for its rules.
// Its error is [Mistakes], unless the file cannot be read.
func LoadRules(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return parse(path, data, sources{withheld: true})
}

// Rules returns the rules of all kinds: by kind, and then in the order of the file.
func (c *Config) Rules() []eventrule.Rule {
	var rules []eventrule.Rule
	for _, r := range c.RulesWithConditions() {
		rules = append(rules, r.Rule)
	}
	return rules
}

// RulesWithConditions is [Config.Rules] for a caller that must say why a rule does not apply.
func (c *Config) RulesWithConditions() []rule.Rule {
	var rules []rule.Rule
	for _, name := range c.Kinds() {
		rules = append(rules, c.kinds[name].rules...)
	}
	return rules
}

// readRules gives the kinds their rules, and reads the sources of those.
func (c *Config) readRules(doc *document, f file) {
	before := len(doc.mistakes)
	for _, name := range c.Kinds() {
		c.kinds[name].readRules(f.Kinds[name].On, f.Sources)
	}
	// A rule with a mistake may be the one that was meant for a source.
	rulesAreKnown := len(doc.mistakes) == before
	c.streams = readSources(doc, f.Sources)
	if rulesAreKnown {
		c.checkSourcesAreUsed()
	}
}

func (k *kind) readRules(written any, sources map[string]sourceSettings) {
	if written == nil {
		return
	}
	k.writtenRules = written
	entries, isList := written.([]any)
	if !isList || len(entries) == 0 {
		k.blameRuleList()
		return
	}
	defaults, err := command.NewDefaults(k.name, k.defaults, time.Now())
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		if !k.table.hasMistake() {
			k.table.blame(refused.Field, "%s %s", refused.Field, refused.Problem)
		}
		// Every rule would repeat that mistake.
		defaults = command.Defaults{}
	}
	for i, entry := range entries {
		settings, isTable := entry.(map[string]any)
		if !isTable {
			k.blameRuleList()
			return
		}
		made, mistakes := rule.Read(k.name, defaults, settings)
		if _, known := sources[made.Source]; !known && made.Source != "" && made.Source != source.HTTP {
			mistakes = append(mistakes, rule.Mistake{Setting: "source", Message: fmt.Sprintf(
				"source must be the name of a [sources.NAME], or %q for the events that are posted", source.HTTP)})
		}
		for _, mistake := range mistakes {
			key := append(ruleKey(k.name, i+1), mistake.Setting)
			k.table.doc.blame(key, "kinds.%s.on: %s", k.name, mistake.Message+hintOfPlace(mistake.Setting, settings))
		}
		k.rules = append(k.rules, made)
	}
}

func (k *kind) blameRuleList() {
	k.table.blame("on", "on must be a list of rules; begin each with [[kinds.%s.on]], in double brackets", k.name)
}

// hintOfPlace explains a mistake that comes from where a setting stands.
func hintOfPlace(setting string, settings map[string]any) string {
	_, inRule := settings[setting]
	switch {
	case setting == "mode" && !inRule:
		return "; the rule has this mode from its kind, so give it one of its own"
	case inRule && isKindSetting(setting):
		return "; a setting of the kind must stand above the kind's rules"
	}
	return ""
}

// isKindSetting reports whether a setting is one that only a kind can have.
func isKindSetting(setting string) bool {
	for field := range reflect.TypeFor[kindSettings]().Fields() {
		if field.Tag.Get("toml") == setting {
			return !rule.IsOption(setting)
		}
	}
	return false
}
