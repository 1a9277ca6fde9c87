package rule

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/template"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// sizedOptions are refused only for their size, so their refusals quote no value.
var sizedOptions = []string{"key", "id", "item", "tenant", "tag", "tags", "payload"}

// maker makes the commands of one rule.
type maker struct {
	kind     string
	defaults command.Defaults
	when     template.Condition
	do       command.Operation
	options  []option
}

func (m *maker) command(e eventrule.Event) (c command.Command, applies bool, err error) {
	event := template.FieldsOf(e)
	holds, err := m.when.Holds(event)
	if err != nil {
		return c, false, fmt.Errorf("when: %w", err)
	}
	if !holds {
		return c, false, nil
	}
	request := reflect.New(requests[m.do]).Elem()
	for _, o := range m.options {
		if err := o.fill(request, event); err != nil {
			return c, false, err
		}
	}
	c = commandOf(request, m.kind, m.defaults)
	if needsPayload(c) {
		if c.Payload, err = payloadOf(c.Payload, event); err != nil {
			return c, false, err
		}
	}
	return c, true, m.check(c, e)
}

// payloadOf returns the rule's own payload or else the event's data, if the HTTP API would take it too.
func payloadOf(own json.RawMessage, event *template.Fields) ([]byte, error) {
	payload := own
	if own == nil {
		var isJSON bool
		if payload, isJSON = event.JSONData(); !isJSON {
			return nil, errors.New(`payload: the data is not JSON; to pass it on as text, set payload = "{data}"`)
		}
	}
	return payload, checkPayload(payload)
}

func checkPayload(payload []byte) error {
	if wire.Depth(payload) > wire.MaxDepth {
		return input.Refuse("payload", "is nested too deep; its depth may be %d", wire.MaxDepth)
	}
	return command.CheckUnicode("payload", payload)
}

// check finds the refusals that the event's fields cause, and puts them in words that quote none of those.
func (m *maker) check(c command.Command, e eventrule.Event) error {
	// A stamp that is ahead of the clock may yet be accepted.
	now := slices.MaxFunc([]time.Time{e.StoredAt, c.IssuedAt}, time.Time.Compare)
	_, err := c.Check(now)
	refused, ok := errors.AsType[*action.InputError](err)
	if !ok {
		return err
	}
	o, isTemplated := m.templated(refused.Field)
	switch isSized := slices.Contains(sizedOptions, refused.Field); {
	case isSized && isTemplated:
		return fmt.Errorf("%s, made from %s, %s", o.name, strings.Join(o.paths(), " and "), refused.Problem)
	case isSized:
		return err
	case isTemplated:
		return o.badValue()
	}
	var paths []string
	for _, o := range m.options {
		if !slices.Contains(sizedOptions, o.name) {
			paths = append(paths, o.paths()...)
		}
	}
	if len(paths) == 0 {
		return err
	}
	return fmt.Errorf("%s does not go with the value of %s", refused.Field, strings.Join(paths, " or "))
}

// templated returns the option with a name, if it has a placeholder.
func (m *maker) templated(name string) (option, bool) {
	for _, o := range m.options {
		if o.name == name && len(o.paths()) > 0 {
			return o, true
		}
	}
	return option{}, false
}
