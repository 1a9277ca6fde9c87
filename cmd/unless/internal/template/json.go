package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// JSON is a value of any shape, whose texts may have placeholders.
type JSON struct{ pieces []piece }

// piece is either a stretch of finished JSON, or a text to fill.
type piece struct {
	raw  []byte
	text Text
}

// ParseJSON takes a value as a TOML decoder gives it.
func ParseJSON(value any) (JSON, error) {
	var j JSON
	err := j.add(value)
	return j, err
}

func (j *JSON) add(value any) error {
	switch v := value.(type) {
	case string:
		text, err := ParseText(v)
		if err != nil && json.Valid([]byte(v)) {
			return errors.New(`JSON in quotes is not read; write a table, such as { order = "{data.order}" }`)
		}
		j.pieces = append(j.pieces, piece{text: text})
		return err
	case []any:
		return j.addList(v)
	case map[string]any:
		return j.addTable(v)
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("JSON cannot hold %v", value)
	}
	j.addRaw(string(raw))
	return nil
}

func (j *JSON) addList(list []any) error {
	j.addRaw("[")
	for i, entry := range list {
		if i > 0 {
			j.addRaw(",")
		}
		if err := j.add(entry); err != nil {
			return err
		}
	}
	j.addRaw("]")
	return nil
}

func (j *JSON) addTable(table map[string]any) error {
	j.addRaw("{")
	for i, name := range slices.Sorted(maps.Keys(table)) {
		if i > 0 {
			j.addRaw(",")
		}
		j.addRaw(string(quote(name)) + ":")
		if err := j.add(table[name]); err != nil {
			return err
		}
	}
	j.addRaw("}")
	return nil
}

func (j *JSON) addRaw(raw string) { j.pieces = append(j.pieces, piece{raw: []byte(raw)}) }

// Fill returns the JSON for an event. A text that is one placeholder gives that field byte for byte, whatever its type.
func (j JSON) Fill(f *Fields) ([]byte, error) {
	var filled []byte
	for _, p := range j.pieces {
		raw, err := p.fill(f)
		if err != nil {
			return nil, err
		}
		filled = append(filled, raw...)
	}
	return filled, nil
}

func (p piece) fill(f *Fields) ([]byte, error) {
	switch {
	case p.raw != nil:
		return p.raw, nil
	case p.text.IsOnePlaceholder():
		value, err := f.value(p.text.paths[0])
		return []byte(value.Raw), err
	}
	text, err := p.text.FillProse(f)
	return quote(text), err
}

// quote returns a text as JSON, without the escapes that only HTML needs.
func quote(text string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every text can be written.
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
