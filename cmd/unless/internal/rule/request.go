package rule

import (
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/wire"
)

// requests has the HTTP API's request for each value of "do". A rule's options are the fields of that request,
// so an option that the API gains is one of rules too, with the same meaning.
var requests = map[command.Operation]reflect.Type{
	command.Schedule:  reflect.TypeFor[wire.ScheduleRequest](),
	command.Cancel:    reflect.TypeFor[wire.CancelRequest](),
	command.Pause:     reflect.TypeFor[wire.PauseRequest](),
	command.Resume:    reflect.TypeFor[wire.ResumeRequest](),
	command.CancelAll: reflect.TypeFor[wire.CancelAllRequest](),
}

// notOptions has the fields that a rule cannot set. Its table gives the kind, and no one waits for its answer.
var notOptions = []string{"kind", "wait"}

// shape is how a field of a request is written.
type shape int

const (
	shapeText shape = iota
	shapeBool
	shapeList
	shapeJSON
	shapeSteps
)

// field is a field of a request.
type field struct {
	name   string
	index  int
	goType reflect.Type
}

func fieldsOf(do command.Operation) []field { return fieldsOfType(requests[do]) }

func fieldsOfType(request reflect.Type) []field {
	var fields []field
	for declared := range request.Fields() {
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		if !slices.Contains(notOptions, name) {
			fields = append(fields, field{name: name, index: declared.Index[0], goType: declared.Type})
		}
	}
	return fields
}

func fieldNamed(do command.Operation, name string) (field, bool) {
	for _, f := range fieldsOf(do) {
		if f.name == name {
			return f, true
		}
	}
	return field{}, false
}

// IsOption reports whether any command of a rule has an option with this name.
func IsOption(name string) bool {
	for do := range requests {
		if _, known := fieldNamed(do, name); known {
			return true
		}
	}
	return false
}

func (f field) shape() shape {
	switch f.goType {
	case reflect.TypeFor[bool]():
		return shapeBool
	case reflect.TypeFor[action.Tags]():
		return shapeList
	case reflect.TypeFor[json.RawMessage]():
		return shapeJSON
	case reflect.TypeFor[[]wire.Step]():
		return shapeSteps
	}
	return shapeText
}

var errBadValue = errors.New("the field cannot have that value")

// setText gives a field of a request the value that a text stands for.
func (f field) setText(request reflect.Value, text string) error {
	target := request.Field(f.index)
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(f.goType.Elem()))
		target = target.Elem()
	}
	var err error
	switch value := target.Addr().Interface().(type) {
	case *time.Time:
		*value, err = wire.ParseTime(f.name, text)
		// The zero time would pass for an option that was left out.
		if value.Unix() < 0 {
			return errBadValue
		}
	case *int:
		if *value, err = strconv.Atoi(text); err != nil {
			return errBadValue
		}
	case *bool:
		*value = text == "true"
		if !*value && text != "false" {
			return errBadValue
		}
	case encoding.TextUnmarshaler:
		err = value.UnmarshalText([]byte(text))
	default:
		if target.Kind() != reflect.String {
			return errBadValue
		}
		target.SetString(text)
	}
	return err
}

func (f field) set(request reflect.Value, value any) {
	request.Field(f.index).Set(reflect.ValueOf(value))
}

// commandOf returns what a request asks of a kind.
func commandOf(request reflect.Value, kind string, defaults command.Defaults) command.Command {
	var c command.Command
	switch r := request.Interface().(type) {
	case wire.ScheduleRequest:
		c = r.CommandWith(defaults)
	case wire.CancelRequest:
		c = r.Command()
	case wire.PauseRequest:
		c = r.Command()
	case wire.ResumeRequest:
		c = r.Command()
	case wire.CancelAllRequest:
		c = r.Command()
	}
	c.Kind = kind
	return c
}
