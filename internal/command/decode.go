package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
)

// maxSearchDepth bounds the search for a bad field, which decodes the data again at each level.
const maxSearchDepth = 16

var errPanicked = errors.New("its unmarshaller panicked")

// decodeError has a text that is safe to log and store. That of its cause is not.
type decodeError struct {
	text  string
	cause error
}

func (e *decodeError) Error() string { return e.text }
func (e *decodeError) Unwrap() error { return e.cause }

// Decode is [json.Unmarshal] with an error that names the field and its type, and quotes none of the data.
//
// The errors of encoding/json and of unmarshallers quote values, and most do not name the
// field. So the text is made from the Go type alone, after a search for the part that fails.
func Decode[T any](data []byte, into *T) error {
	err := unmarshal(data, into)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !json.Valid(data) {
		return &decodeError{fmt.Sprintf("it is not valid JSON, at byte %d", syntax.Offset), err}
	}
	bad := part{data: data, goType: reflect.TypeFor[T]()}
	for range maxSearchDepth {
		inner, found := bad.badPart()
		if !found {
			break
		}
		inner.path = bad.path + inner.path
		bad = inner
	}
	text := "it"
	if bad.path != "" {
		text = "field " + strings.TrimPrefix(bad.path, ".")
	}
	if bad.isKey {
		text = "a key of " + text
	}
	text += fmt.Sprintf(" is a JSON %s that does not decode as %s", jsonType(bad.data), bad.goType)
	if errors.Is(err, errPanicked) {
		text += ": " + errPanicked.Error()
	}
	return &decodeError{text, err}
}

// unmarshal drops the value of a panic, which may quote the data too.
func unmarshal(data []byte, into any) (err error) {
	defer func() {
		if recover() != nil {
			err = errPanicked
		}
	}()
	return json.Unmarshal(data, into)
}

func fails(data []byte, t reflect.Type) bool {
	return unmarshal(data, reflect.New(t).Interface()) != nil
}

// part is a piece of the data, with the type that it is decoded into.
type part struct {
	path   string
	data   []byte
	goType reflect.Type
	// isKey says that the part is a key of the map at the path.
	isKey bool
}

// badPart returns the first part directly within p that does not decode.
func (p part) badPart() (part, bool) {
	t := dereference(p.goType)
	if p.isKey || decodesItself(t) {
		return part{}, false
	}
	switch kind, given := t.Kind(), jsonType(p.data); {
	case given == "array" && (kind == reflect.Slice || kind == reflect.Array):
		var items []json.RawMessage
		_ = json.Unmarshal(p.data, &items) // It is a valid array.
		for i, item := range items {
			if fails(item, t.Elem()) {
				return part{path: fmt.Sprintf("[%d]", i), data: item, goType: t.Elem()}, true
			}
		}
	case given == "object" && (kind == reflect.Map || kind == reflect.Struct):
		for name, value := range members(p.data) {
			key, _ := json.Marshal(name)
			switch {
			case !fails(fmt.Appendf(nil, "{%s:%s}", key, value), t):
			case kind == reflect.Struct:
				fields := fieldsOf(t)
				i := fieldNamed(fields, name)
				if i < 0 {
					return part{}, false
				}
				return part{path: "." + fields[i].name, data: value, goType: fields[i].goType}, true
			case fails(value, t.Elem()):
				// A map's keys are data, so the path leaves them out.
				return part{path: "[*]", data: value, goType: t.Elem()}, true
			default:
				return part{data: key, goType: t.Key(), isKey: true}, true
			}
		}
	}
	return part{}, false
}

// members yields those of a JSON object, in order.
func members(object []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		decoder := json.NewDecoder(bytes.NewReader(object))
		_, _ = decoder.Token() // The opening brace.
		for decoder.More() {
			token, err := decoder.Token()
			name, _ := token.(string)
			var value json.RawMessage
			if err != nil || decoder.Decode(&value) != nil || !yield(name, value) {
				return
			}
		}
	}
}

// jsonType names the type of a valid JSON value.
func jsonType(value []byte) string {
	switch bytes.TrimSpace(value)[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return "number"
	}
}
