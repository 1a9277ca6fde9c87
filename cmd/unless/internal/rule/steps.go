package rule

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/unless/unless/cmd/unless/internal/template"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// sampleGap parts the steps of a sample. No grace is as long.
const sampleGap = 365 * 24 * time.Hour

// step has the options of one step of a sequence.
type step []option

func (o *option) parseSteps(value any) error {
	refusal := errors.New(`must be a list of steps, such as [{ after = "1h" }, { after = "1d", payload = { last = true } }]`)
	tables, ok := value.([]any)
	if !ok {
		return refusal
	}
	for i, entry := range tables {
		table, ok := entry.(map[string]any)
		if !ok {
			return refusal
		}
		parsed, err := parseStep(table)
		if err != nil {
			return fmt.Errorf("has a bad step %d: %w", i+1, err)
		}
		o.steps = append(o.steps, parsed)
	}
	return nil
}

func parseStep(table map[string]any) (step, error) {
	fields := fieldsOfType(reflect.TypeFor[wire.Step]())
	var options step
	for _, name := range slices.Sorted(maps.Keys(table)) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is unknown; a step takes at, after and payload", name)
		}
		o, err := parseOption(fields[i], table[name])
		if err != nil {
			return nil, fmt.Errorf("%s %w", name, err)
		}
		if o.fillSample(reflect.ValueOf(new(wire.Step)).Elem(), time.Now()) != nil {
			return nil, fmt.Errorf("%s must be %s", name, o.values().expected)
		}
		options = append(options, o)
	}
	if (table["at"] == nil) == (table["after"] == nil) {
		return nil, errors.New("it needs one of at and after")
	}
	return options, nil
}

func (o option) fillSteps(request reflect.Value, event *template.Fields) error {
	steps := make([]wire.Step, len(o.steps))
	for i, options := range o.steps {
		for _, part := range options {
			if err := part.fill(reflect.ValueOf(&steps[i]).Elem(), event); err != nil {
				return fmt.Errorf("%s, step %d: %w", o.name, i+1, err)
			}
		}
		if err := checkPayload(steps[i].Payload); err != nil {
			return rules.RefuseStep(i, err)
		}
	}
	o.set(request, steps)
	return nil
}

// fillSampleSteps keeps the steps' own times only if all are constant, since an event decides their order otherwise.
func (o option) fillSampleSteps(request reflect.Value, now time.Time) error {
	steps := make([]wire.Step, len(o.steps))
	for i, options := range o.steps {
		if len(o.paths()) > 0 {
			steps[i].After = new(wire.Duration(time.Duration(i) * sampleGap))
			continue
		}
		for _, part := range options {
			if err := part.fillSample(reflect.ValueOf(&steps[i]).Elem(), now); err != nil {
				return err
			}
		}
	}
	o.set(request, steps)
	return nil
}

// needsPayload reports whether a command has a use for the rule's payload, or for the event's data in its place.
func needsPayload(c command.Command) bool {
	lacksOwn := func(s rules.Step) bool { return len(s.Payload) == 0 }
	return c.Operation == command.Schedule && (!c.When.IsSequence() || slices.ContainsFunc(c.When.Steps(), lacksOwn))
}
