package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// The standard decoder mends bad text, ignores the case of names and lets the
// last of two fields win. Any of those could send a command to the wrong key.

// decodeBody fills the struct that request points to, by its json tags.
func decodeBody(body []byte, request any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	if !json.Valid(body) {
		return whyNotJSON(body)
	}
	return decodeObject("body", body, request)
}

func whyNotJSON(body []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage)))
	switch {
	case !ok:
		return rules.Refuse("body", "is not valid JSON")
	case strings.Contains(syntax.Error(), "max depth"):
		return rules.Refuse("body", "is nested too deep; a payload's depth may be %d", wire.MaxDepth)
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		return rules.Refuse("body", "is not valid JSON: it begins with a byte order mark")
	}
	return rules.Refuse("body", "is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
}

// decodeObject reads valid JSON. A field that is null counts as left out, but for a payload and the key of a pause.
func decodeObject(what string, object []byte, request any) error {
	if got := typeOf(object); got != "an object" {
		return rules.Refuse(what, "must be a JSON object, not %s", got)
	}
	target := reflect.ValueOf(request).Elem()
	names, required := fieldsOf(target.Type())
	seen := make([]bool, len(names))
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		i := slices.Index(names, name)
		switch {
		case i < 0:
			return unknown("field", name, names)
		case seen[i]:
			return rules.Refuse(name, "is given twice")
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if name == "kind" && !required[i] && string(value) == `""` {
			// Taken for none, it would widen a command to every kind.
			return rules.Refuse(name, "must not be empty; leave it out instead")
		}
		if err := decodeField(name, value, target.Field(i).Addr().Interface()); err != nil {
			return err
		}
		seen[i], required[i] = true, required[i] && target.Field(i).IsZero() && typeOf(value) == "null"
	}
	if i := slices.Index(required, true); i >= 0 {
		return rules.Refuse(names[i], "is missing")
	}
	return nil
}

func fieldsOf(request reflect.Type) (names []string, required []bool) {
	for field := range request.Fields() {
		name, _, optional := strings.Cut(field.Tag.Get("json"), ",")
		names, required = append(names, name), append(required, !optional)
	}
	return names, required
}

func unknown(what, name string, known []string) error {
	problem := problemOf(rules.Refuse(fmt.Sprintf("%.64q", name), "is an unknown %s; this route takes none", what))
	if len(known) > 0 {
		problem.Detail = fmt.Sprintf("%.64q is an unknown %s; this route takes %s", name, what, strings.Join(known, ", "))
	}
	problem.Field = fmt.Sprintf("%.64s", name)
	return problem
}
