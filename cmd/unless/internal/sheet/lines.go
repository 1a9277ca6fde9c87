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

func (b *builder) readLines(text string) error {
	line, seen := 0, map[string]bool{}
	for content := range strings.Lines(text) {
		line++
		content = strings.TrimFunc(content, isSpace)
		if content != "" {
			l, r, err := b.object(content, seen)
			b.take(line, l, r, err)
		}
	}
	for _, name := range b.layout.named {
		// With no field seen at all, the rows' own problems say more.
		if len(seen) > 0 && !seen[name] {
			return fmt.Errorf("no line has the field %q", name)
		}
	}
	return nil
}

// object reads a line, and adds the names in it that a flag has asked for to seen.
func (b *builder) object(line string, seen map[string]bool) (l layout, r record, err error) {
	fields, err := fieldsOf(line)
	if err != nil {
		return l, r, err
	}
	var titles []string
	hasAt := false
	for _, field := range fields {
		titles = append(titles, field.name)
		name := fieldName(field.name)
		hasAt = hasAt || name == b.layout.at && string(field.value) != "null"
		if b.layout.owns(name) || slices.Contains(b.layout.plain, name) {
			seen[name] = true
		}
	}
	l, err = b.layout.infer(titles, hasAt)
	if err != nil {
		return l, r, err
	}
	r, err = b.objectRecord(l, fields)
	return l, r, err
}

func (b *builder) objectRecord(l layout, fields []field) (r record, err error) {
	own := map[string]json.RawMessage{}
	others := map[string]json.RawMessage{}
	for _, field := range fields {
		into, name := others, field.name
		if l.owns(fieldName(name)) {
			into, name = own, fieldName(name)
		}
		if into[name] != nil {
			return r, fmt.Errorf("has the field %q twice", name)
		}
		into[name] = field.value
	}
	texts := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		switch value := own[name]; {
		case name == l.payload:
		case name == l.tags && value[0] == '[':
			texts[name] = string(value)
		default:
			if texts[name], err = textOf(value); err != nil {
				return r, l.blame(name, fmt.Errorf("%s %w", name, err))
			}
		}
	}
	r = l.record(texts)
	r.others = map[string]string{}
	for name, value := range others {
		if text, err := textOf(value); err == nil {
			r.others[fieldName(name)] = text
		}
	}
	r.payload = own[l.payload]
	if r.payload == nil {
		r.payload, err = payloadOf(others)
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
