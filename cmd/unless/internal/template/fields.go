package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
)

var errMissing = errors.New("is missing")

// Fields is an event, made ready for paths.
type Fields struct {
	event eventrule.Event
	// data does not exist unless the event's data is JSON. The library would find fields in broken JSON too.
	data gjson.Result
}

// FieldsOf reads an event's data once, for all the paths of a rule.
func FieldsOf(e eventrule.Event) *Fields {
	f := &Fields{event: e}
	if json.Valid(e.Data) {
		f.data = gjson.Parse(strings.TrimSpace(string(e.Data)))
	}
	return f
}

// JSONData returns the event's data byte for byte, if it has none or it is JSON.
func (f *Fields) JSONData() (data []byte, ok bool) {
	return f.event.Data, len(f.event.Data) == 0 || f.data.Exists()
}

// value returns a field, which may be null. The error is errMissing if the event has no such field.
func (f *Fields) value(p path) (gjson.Result, error) {
	var found gjson.Result
	var err error
	if p.root == rootData {
		found, err = f.inData(p.steps)
	} else {
		found, err = asValue(f.attribute(p))
	}
	if err != nil {
		return found, fmt.Errorf("%s %w", p.text, err)
	}
	// Mended text could make one key of two.
	if command.CheckUnicode(p.text, []byte(found.Raw)) != nil {
		return found, fmt.Errorf("%s is not valid Unicode", p.text)
	}
	return found, nil
}

func (f *Fields) inData(steps []string) (gjson.Result, error) {
	found := f.data
	switch {
	case len(f.event.Data) == 0:
		return found, errMissing
	case !found.Exists() && len(steps) == 0:
		return asValue(string(f.event.Data), true)
	case !found.Exists():
		return found, errors.New("cannot be read, as the data is not JSON")
	}
	for _, step := range steps {
		// The library would look for the field inside a text too.
		if found.Type != gjson.JSON {
			return found, errMissing
		}
		found = found.Get(gjson.Escape(step))
	}
	if !found.Exists() {
		return found, errMissing
	}
	return found, nil
}

func (f *Fields) attribute(p path) (text string, exists bool) {
	switch p.root {
	case rootID:
		text = f.event.ID
	case rootSource:
		text = f.event.Source
	case rootTime:
		text = f.event.Stamp().Format(time.RFC3339Nano)
	case rootType:
		text = wordOf(f.event.Type, p.steps)
	case rootSubject:
		text = wordOf(f.event.Subject, p.steps)
	case rootExtensions:
		text = f.event.Extensions[strings.ToLower(p.steps[0])]
	case rootHeaders:
		return f.header(p.steps[0])
	}
	return text, text != ""
}

// header ignores the case of the name. It goes through the names in order, so that a message always gives the same.
func (f *Fields) header(name string) (text string, exists bool) {
	for _, given := range slices.Sorted(maps.Keys(f.event.Header)) {
		if values := f.event.Header[given]; strings.EqualFold(given, name) && len(values) > 0 {
			return values[0], true
		}
	}
	return "", false
}

// wordOf returns the word at a position of a dotted name, or with no position all of it.
func wordOf(name string, position []string) string {
	if len(position) == 0 {
		return name
	}
	words := strings.Split(name, ".")
	if i, err := strconv.Atoi(position[0]); err == nil && i < len(words) {
		return words[i]
	}
	return ""
}

func asValue(text string, exists bool) (gjson.Result, error) {
	switch {
	case !exists:
		return gjson.Result{}, errMissing
	case !utf8.ValidString(text):
		return gjson.Result{}, errors.New("is not valid Unicode")
	}
	return gjson.Result{Type: gjson.String, Str: text, Raw: string(quote(text))}, nil
}

// textOf returns a text as it is, and a number or a boolean as the event spells it. Other values have no text.
func textOf(value gjson.Result) (text string, ok bool) {
	switch value.Type {
	case gjson.String:
		return value.Str, true
	case gjson.Number, gjson.True, gjson.False:
		return value.Raw, true
	}
	return "", false
}

// nameOf is [textOf] for a text that names something, so that it must not depend on how a sender spells a number.
func nameOf(value gjson.Result) (text string, ok bool) {
	if value.Type == gjson.Number {
		return plainIfWhole(value.Raw), true
	}
	return textOf(value)
}

func typeName(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "an object"
	case value.IsArray():
		return "a list"
	case value.Type == gjson.Null:
		return "null"
	}
	return "a single value"
}
