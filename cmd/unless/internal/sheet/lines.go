package sheet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	jsonArrayStart = regexp.MustCompile(`^\[\s*[{\]]`)
	// jsonLineStart looks past a few lines, so that a stray one at the top is named as a bad row.
	jsonLineStart = regexp.MustCompile(`^(?:.*\n){0,5}\s*\{`)
)

func (b *builder) readLines(text string) {
	line := 0
	for content := range strings.Lines(text) {
		line++
		if content = strings.TrimFunc(content, isSpace); content != "" {
			r, err := b.object(content)
			b.take(line, r, err)
		}
	}
}

func (b *builder) object(line string) (r record, err error) {
	fields, err := fieldsOf(line)
	if err != nil {
		return r, err
	}
	own := map[string]json.RawMessage{}
	others := map[string]json.RawMessage{}
	for _, field := range fields {
		into, name := others, field.name
		if isOwnField(fieldName(name)) {
			into, name = own, fieldName(name)
		}
		if into[name] != nil {
			return r, fmt.Errorf("has the field %q twice", name)
		}
		into[name] = field.value
	}
	for _, field := range [...]struct {
		name string
		into *string
	}{{"kind", &r.kind}, {"key", &r.key}, {"at", &r.at}, {"after", &r.after}} {
		if *field.into, err = textOf(own[field.name]); err != nil {
			return r, fmt.Errorf("%s %w", field.name, err)
		}
	}
	if r.payload = own["payload"]; r.payload == nil {
		r.payload, err = remaining(others)
		return r, err
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		b.note("field %q is left out of the rows that have a payload", name)
	}
	return r, nil
}

type field struct {
	name  string
	value json.RawMessage
}

// fieldsOf keeps a repeated field, of which a map would silently lose one.
func fieldsOf(line string) ([]field, error) {
	var whole json.RawMessage
	if err := json.Unmarshal([]byte(line), &whole); err != nil {
		return nil, fmt.Errorf("is not one JSON object: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(whole))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("is JSON, but not an object")
	}
	var fields []field
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var f field
		f.name, _ = token.(string)
		if err := decoder.Decode(&f.value); err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// textOf takes a number as it is written, since keys are often numbers. Null is no text.
func textOf(value json.RawMessage) (text string, err error) {
	if len(value) == 0 {
		return "", nil
	}
	if value[0] == '-' || value[0] >= '0' && value[0] <= '9' {
		return string(value), nil
	}
	if json.Unmarshal(value, &text) != nil {
		return "", fmt.Errorf("must be text, not %.40s", value)
	}
	return text, nil
}
