// Package template fills the texts and payloads of a rule, such as "{data.shop}/{data.order}", from an event.
//
// An event's data may be private, so an error about an event names a path and never quotes a value.
package template

import (
	"errors"
	"fmt"
	"strings"
)

// Text is a text with placeholders.
type Text struct {
	// literals has what stands before each path, and then what follows the last.
	literals []string
	paths    []path
}

// ParseText reads a text in which {PATH} is a placeholder, and a doubled brace is a brace.
func ParseText(text string) (Text, error) {
	var t Text
	var literal strings.Builder
	for text != "" {
		switch {
		case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "}}"):
			literal.WriteByte(text[0])
			text = text[2:]
		case text[0] == '}':
			return Text{}, errors.New(`a "}" closes nothing; write "}}" for the brace itself`)
		case text[0] == '{':
			inside, rest, closed := strings.Cut(text[1:], "}")
			if !closed {
				return Text{}, errors.New(`a "{" is not closed; write "{{" for the brace itself`)
			}
			p, err := parsePath(inside)
			if err != nil {
				return Text{}, err
			}
			t.literals = append(t.literals, literal.String())
			t.paths = append(t.paths, p)
			literal.Reset()
			text = rest
		default:
			literal.WriteByte(text[0])
			text = text[1:]
		}
	}
	t.literals = append(t.literals, literal.String())
	return t, nil
}

// Constant returns the text if it has no placeholder.
func (t Text) Constant() (text string, ok bool) { return t.literals[0], len(t.paths) == 0 }

// IsOnePlaceholder reports whether the text is a placeholder with nothing around it.
func (t Text) IsOnePlaceholder() bool {
	return len(t.paths) == 1 && t.literals[0] == "" && t.literals[1] == ""
}

// Paths returns the paths of the placeholders, as they were written.
func (t Text) Paths() []string {
	texts := make([]string, len(t.paths))
	for i, p := range t.paths {
		texts[i] = p.text
	}
	return texts
}

// Fill returns the text for an event. It refuses an empty field, which would
// give many events one key, or pass for an option that was left out.
func (t Text) Fill(f *Fields) (string, error) {
	return t.fill(func(p path) (string, error) {
		value, err := f.value(p)
		if err != nil {
			return "", err
		}
		text, ok := nameOf(value)
		switch {
		case !ok:
			return "", fmt.Errorf("%s is %s, but a text or a number is needed", p.text, typeName(value))
		case text == "":
			return "", fmt.Errorf("%s is empty", p.text)
		}
		return text, nil
	})
}

// FillProse is [Text.Fill] for a text that names nothing. It says where a field
// has no text, and refuses nothing, since a cancel matters more than its reason.
func (t Text) FillProse(f *Fields) (string, error) {
	return t.fill(func(p path) (string, error) {
		if value, err := f.value(p); err == nil {
			if text, ok := textOf(value); ok {
				return text, nil
			}
		}
		return "(no " + p.text + ")", nil
	})
}

func (t Text) fill(textAt func(path) (string, error)) (string, error) {
	var filled strings.Builder
	for i, p := range t.paths {
		text, err := textAt(p)
		if err != nil {
			return "", err
		}
		filled.WriteString(t.literals[i])
		filled.WriteString(text)
	}
	filled.WriteString(t.literals[len(t.paths)])
	return filled.String(), nil
}

// FillList returns the entries of the list that the text names. It must be one placeholder.
func (t Text) FillList(f *Fields) ([]string, error) {
	p := t.paths[0]
	list, err := f.value(p)
	if err != nil {
		return nil, err
	}
	if !list.IsArray() {
		return nil, fmt.Errorf("%s is %s, but a list is needed", p.text, typeName(list))
	}
	var texts []string
	for _, entry := range list.Array() {
		text, _ := nameOf(entry)
		if text == "" {
			return nil, fmt.Errorf("%s has an entry that is empty, or is not a text or a number", p.text)
		}
		texts = append(texts, text)
	}
	return texts, nil
}
