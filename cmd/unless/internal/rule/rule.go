// Package rule makes a rule for events from the settings of one [[kinds.NAME.on]].
package rule

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/template"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
)

// ownSettings are those of a rule that are no options of its command.
var ownSettings = []string{"event", "source", "when", "do"}

// Rule is a rule of a file.
type Rule struct {
	eventrule.Rule
	When template.Condition
}

// Mistake is one thing wrong in a rule's settings.
type Mistake struct {
	// Setting may be one that the rule lacks.
	Setting string
	Message string
}

// reader collects the mistakes of one rule.
type reader struct {
	settings map[string]any
	mistakes []Mistake
}

// Read takes the settings as a TOML decoder gives them. The rule is usable only if there are no mistakes.
func Read(kind string, defaults command.Defaults, settings map[string]any) (Rule, []Mistake) {
	r := &reader{settings: settings}
	m := &maker{kind: kind, defaults: defaults}
	rule := Rule{Rule: eventrule.Rule{Kind: kind, Make: m.command}}
	if pattern, ok := r.text("event"); ok {
		rule.Event = pattern
		r.blameRefusal(rule.Check())
	}
	rule.Source, _ = r.text("source")
	m.when = r.condition()
	rule.When = m.when
	if m.do = r.operation(); m.do == "" {
		return rule, r.mistakes
	}
	before := len(r.mistakes)
	m.options = r.options(m.do)
	if len(r.mistakes) == before {
		r.trySample(m)
	}
	return rule, r.mistakes
}

func (r *reader) blame(setting, format string, args ...any) {
	r.mistakes = append(r.mistakes, Mistake{setting, fmt.Sprintf(format, args...)})
}

func (r *reader) blameRefusal(err error) {
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		r.blame(refused.Field, "%s %s", refused.Field, refused.Problem)
	} else if err != nil {
		r.blame("", "%v", err)
	}
}

// text returns a setting that cannot be a template, or nothing if it is absent.
func (r *reader) text(setting string) (text string, ok bool) {
	value, given := r.settings[setting]
	text, isText := value.(string)
	switch {
	case !given:
		return "", true
	case !isText:
		r.blame(setting, "%s must be text in quotes", setting)
	case text == "":
		r.blame(setting, "%s is empty", setting)
	case strings.ContainsAny(text, "{}"):
		r.blame(setting, "%s chooses the events, so it cannot be a template", setting)
	default:
		return text, true
	}
	return "", false
}

func (r *reader) condition() template.Condition {
	value, given := r.settings["when"]
	if !given {
		return template.Condition{}
	}
	table, ok := value.(map[string]any)
	if !ok {
		r.blame("when", `when must be a table, such as { data.status = "paid" }`)
		return template.Condition{}
	}
	condition, err := template.ParseCondition(table)
	if err != nil {
		r.blame("when", "when is not valid: %v", err)
	}
	return condition
}

// operation returns nothing if "do" has a mistake.
func (r *reader) operation() command.Operation {
	do, _ := r.settings["do"].(string)
	if requests[command.Operation(do)] == nil {
		r.blame("do", `do must be "schedule", "cancel", "cancel_all", "pause" or "resume"`)
		return ""
	}
	return command.Operation(do)
}

func (r *reader) options(do command.Operation) []option {
	var options []option
	for _, name := range slices.Sorted(maps.Keys(r.settings)) {
		f, known := fieldNamed(do, name)
		switch {
		case slices.Contains(ownSettings, name):
		case !known:
			r.blameUnknown(do, name)
		default:
			o, err := parseOption(f, r.settings[name])
			if err != nil {
				r.blame(name, "%s %v", name, err)
			}
			options = append(options, o)
		}
	}
	if _, takesKey := fieldNamed(do, "key"); takesKey && r.settings["key"] == nil {
		r.blame("key", `key is missing; give one such as "{data.order}"`)
	}
	return options
}

func (r *reader) blameUnknown(do command.Operation, name string) {
	var names []string
	for _, f := range fieldsOf(do) {
		names = append(names, f.name)
	}
	if IsOption(name) {
		r.blame(name, "%s does not go with do = %q, whose options are %s", name, do, strings.Join(names, ", "))
		return
	}
	r.blame(name, "%q is unknown; the settings of this rule are %s",
		name, strings.Join(slices.Concat(ownSettings, names), ", "))
}

// trySample finds what would be refused whatever the event: bad constants, and options that do not go together.
func (r *reader) trySample(m *maker) {
	now := time.Now()
	request := reflect.New(requests[m.do]).Elem()
	good := true
	for _, o := range m.options {
		if o.fillSample(request, now) != nil {
			r.blame(o.name, "%s must be %s", o.name, o.values().expected)
			good = false
		}
	}
	if !good {
		return
	}
	c := commandOf(request, m.kind, m.defaults)
	if _, modeVaries := m.templated("mode"); modeVaries && c.Item != "" {
		c.Mode = action.ModeDigest
	}
	if err := eventrule.CheckMode(c.Mode); err != nil {
		r.blameRefusal(err)
		return
	}
	_, err := c.Check(now)
	refused, _ := errors.AsType[*action.InputError](err)
	// The sample's start is the present, so a server would no longer start once a constant end had passed.
	if _, startVaries := m.templated("at"); startVaries && refused != nil && refused.Field == "until" && c.Repeats() {
		return
	}
	r.blameRefusal(err)
}
