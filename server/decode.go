package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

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
		return invalid("body", "is not valid JSON")
	case strings.Contains(syntax.Error(), "max depth"):
		return invalid("body", "is nested too deep; a payload's depth may be %d", wire.MaxDepth)
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		return invalid("body", "is not valid JSON: it begins with a byte order mark")
	}
	return invalid("body", "is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
}

// decodeObject reads valid JSON. A field that is null counts as left out, but for a payload.
func decodeObject(what string, object []byte, request any) error {
	if got := typeOf(object); got != "an object" {
		return invalid(what, "must be a JSON object, not %s", got)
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
			return invalid(name, "is given twice")
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := decodeField(name, value, target.Field(i).Addr().Interface()); err != nil {
			return err
		}
		seen[i], required[i] = true, required[i] && typeOf(value) == "null"
	}
	if i := slices.Index(required, true); i >= 0 {
		return invalid(names[i], "is missing")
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
	problem := problemOf(invalid(fmt.Sprintf("%.64q", name), "is an unknown %s; this route takes none", what))
	if len(known) > 0 {
		problem.Detail = fmt.Sprintf("%.64q is an unknown %s; this route takes %s", name, what, strings.Join(known, ", "))
	}
	problem.Field = fmt.Sprintf("%.64s", name)
	return problem
}

func decodeField(name string, value json.RawMessage, field any) (err error) {
	if payload, ok := field.(*json.RawMessage); ok {
		*payload = value
		return checkPayload(name, value)
	}
	got := typeOf(value)
	if got == "null" {
		return nil
	}
	switch field := field.(type) {
	case *bool:
		if got != "a boolean" {
			return invalid(name, "must be true or false, not %s", got)
		}
		*field = value[0] == 't'
		return nil
	case *[]json.RawMessage:
		*field, err = decodeItems(name, value)
		return err
	}
	return decodeTextField(name, value, field)
}

func decodeTextField(name string, value json.RawMessage, field any) error {
	switch field := field.(type) {
	case *time.Time:
		text, err := decodeText(name, value, `a string such as "2030-01-02T15:04:05Z"`)
		if err != nil {
			return err
		}
		// The zero time would pass for a field that was left out.
		if *field, err = parseTime(name, text); err == nil && field.Unix() < 0 {
			return invalid(name, "must not be before 1970")
		}
		return err
	case **wire.Duration:
		text, err := decodeText(name, value, `a string such as "90s" or "7d"`)
		if err != nil {
			return err
		}
		*field = new(wire.Duration)
		if err := (*field).UnmarshalText([]byte(text)); err != nil {
			return invalid(name, "cannot be read: %v", err)
		}
		return nil
	}
	text, err := decodeText(name, value, "a string")
	if err == nil && name == "id" && text == "" {
		// Taken for no id, it would widen a cancel to the whole key.
		return invalid(name, "must not be empty; leave it out instead")
	}
	reflect.ValueOf(field).Elem().SetString(text)
	return err
}

func decodeText(name string, value json.RawMessage, wanted string) (text string, err error) {
	switch got := typeOf(value); {
	case got != "a string":
		return "", invalid(name, "must be %s, not %s", wanted, got)
	case !utf8.Valid(value):
		return "", invalid(name, "is not valid UTF-8")
	case hasLoneSurrogate(value):
		return "", invalid(name, `is not valid Unicode: it has half of a surrogate pair, such as \ud800`)
	}
	return text, json.Unmarshal(value, &text)
}

// hasLoneSurrogate looks at a valid JSON string, with its quotes.
func hasLoneSurrogate(quoted []byte) bool {
	var high rune
	for i := 0; i < len(quoted); i++ {
		var unit rune
		if quoted[i] == '\\' {
			if i++; quoted[i] == 'u' {
				code, _ := strconv.ParseUint(string(quoted[i+1:i+5]), 16, 16)
				unit, i = rune(code), i+4
			}
		}
		switch {
		case high != 0 && utf16.DecodeRune(high, unit) == utf8.RuneError:
			return true
		case high != 0:
			high = 0
		case utf16.IsSurrogate(unit):
			high = unit
		}
	}
	return false
}

func decodeItems(name string, value json.RawMessage) (items []json.RawMessage, err error) {
	if got := typeOf(value); got != "an array" {
		return nil, invalid(name, "must be an array, not %s", got)
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	for _, err = decoder.Token(); err == nil && decoder.More(); {
		if len(items) == wire.MaxBatchItems {
			return nil, invalid(name, "has too many entries; the limit is %d", wire.MaxBatchItems)
		}
		items = append(items, nil)
		err = decoder.Decode(&items[len(items)-1])
	}
	return items, err
}

// checkPayload leaves names and escapes to the payload's reader, which gets these very bytes.
func checkPayload(name string, payload []byte) error {
	if !utf8.Valid(payload) {
		return invalid(name, "is not valid UTF-8")
	}
	depth, quoted := 0, false
	for i := 0; i < len(payload); i++ {
		switch c := payload[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > wire.MaxDepth {
				return invalid(name, "is nested too deep; its depth may be %d", wire.MaxDepth)
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil
}

// typeOf names the type of a valid JSON value.
func typeOf(value []byte) string {
	switch bytes.TrimSpace(value)[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "a number"
}

// rfc3339 is stricter than [time.Parse], which takes one-digit hours and offsets of a day.
var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]([01]\d|2[0-3]):[0-5]\d)$`)

func parseTime(name, text string) (time.Time, error) {
	parsed, err := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	if err != nil || !rfc3339.MatchString(text) {
		return time.Time{}, invalid(name, "must be an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z, not %.48q", text)
	}
	return parsed, nil
}
