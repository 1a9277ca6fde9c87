package decode

import (
	"bytes"
	"cmp"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// A decoder's errors speak of Go's types. Here they become refusals that name the field and say what it takes.

// WhyNotJSON explains a body whose syntax is not valid.
func WhyNotJSON(body []byte) error {
	syntax, ok := errors.AsType[*jsonv1.SyntaxError](jsonv1.Unmarshal(body, new(jsonv1.RawMessage)))
	switch {
	case !ok:
		return input.Refuse("body", "is not valid JSON")
	case strings.Contains(syntax.Error(), "max depth"):
		return input.Refuse("body", "is nested too deep; a payload's depth may be %d", wire.MaxDepth)
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		return input.Refuse("body", "is not valid JSON: it begins with a byte order mark")
	}
	return input.Refuse("body", "is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
}

// whyRefused explains the error from decoding an object whose syntax is valid.
func whyRefused(err error, what string, object []byte, request any) error {
	if refusal, ok := errors.AsType[*action.InputError](err); ok {
		return refusal
	}
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return whyNotStrict(cmp.Or(fieldAt(syntactic.JSONPointer), what), object, syntactic)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldAt(semantic.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		var known []string
		for _, f := range fieldsOf(request) {
			known = append(known, f.name)
		}
		return Unknown("field", field, known)
	}
	return whyNotAValue(field, semantic)
}

// whyNotStrict explains what JSON's syntax allows and the library does not: repeated names and broken text.
func whyNotStrict(field string, object []byte, err *jsontext.SyntacticError) error {
	switch {
	case !errors.Is(err, jsontext.ErrDuplicateName):
		return cmp.Or(command.CheckUnicode(field, object), input.Refuse(field, "cannot be read: %v", err.Err))
	case err.JSONPointer.Parent() == "":
		return input.Refuse(field, "is given twice")
	}
	// The name is repeated within the field's value. Only a payload may have names, and it may repeat them.
	return input.Refuse(field, "must not be or hold an object")
}

func whyNotAValue(field string, err *json.SemanticError) error {
	got := kindName(err.JSONKind)
	switch err.GoType {
	case reflect.TypeFor[bool]():
		return input.Refuse(field, "must be true or false, not %s", got)
	case reflect.TypeFor[int]():
		return input.Refuse(field, "must be a small whole number, not %.20s", cmp.Or(string(err.JSONValue), got))
	case reflect.TypeFor[int64]():
		return input.Refuse(field, "must be a whole number, not %.30s", cmp.Or(string(err.JSONValue), got))
	case reflect.TypeFor[wire.Wait]():
		return input.Refuse(field, "%v", err.Err)
	case reflect.TypeFor[wire.Duration](), reflect.TypeFor[wire.Interval]():
		if err.JSONKind == jsontext.KindString {
			return input.Refuse(field, "cannot be read: %v", err.Err)
		}
		return input.Refuse(field, `must be a string such as "90s" or "7d", not %s`, got)
	}
	return input.Refuse(field, "must be a string, not %s", got)
}

// fieldAt returns the request's field that a pointer leads into, or "" if it is at the request itself.
func fieldAt(pointer jsontext.Pointer) string {
	for name := range pointer.Tokens() {
		return name
	}
	return ""
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case jsontext.KindBeginObject:
		return "an object"
	case jsontext.KindBeginArray:
		return "an array"
	case jsontext.KindString:
		return "a string"
	case jsontext.KindTrue, jsontext.KindFalse:
		return "a boolean"
	case jsontext.KindNull:
		return "null"
	}
	return "a number"
}

// Unknown refuses a name that is not one of those that a route takes.
func Unknown(what, name string, known []string) error {
	takes := cmp.Or(strings.Join(known, ", "), "none")
	const status = http.StatusBadRequest
	return &wire.Problem{
		Type: "about:blank", Title: http.StatusText(status), Status: status, Code: wire.CodeInvalid,
		Field:  fmt.Sprintf("%.64s", name),
		Detail: fmt.Sprintf("%.64q is an unknown %s; this route takes %s", name, what, takes),
	}
}
