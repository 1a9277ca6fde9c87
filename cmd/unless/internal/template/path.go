package template

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// The first words of a path.
const (
	rootData       = "data"
	rootID         = "id"
	rootType       = "type"
	rootSource     = "source"
	rootSubject    = "subject"
	rootTime       = "time"
	rootExtensions = "extensions"
	rootHeaders    = "headers"
)

// reserved has the characters that mean something in other path languages. Taken as part of a name,
// they would make a path that never finds its field.
const reserved = `[]{}*?#|"'`

// path names a field of an event.
type path struct {
	// text is the path as it was written.
	text string
	root string
	// steps has the names and list positions that follow the root.
	steps []string
}

func parsePath(text string) (path, error) {
	words, err := splitPath(text)
	if err != nil {
		return path{}, fmt.Errorf("the path %q %w", text, err)
	}
	p := path{text: text, root: words[0], steps: words[1:]}
	if err := p.check(); err != nil {
		return path{}, fmt.Errorf("the path %q %w", text, err)
	}
	return p, nil
}

// splitPath cuts a path at its dots. A backslash makes the next character a part of the name.
func splitPath(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	escaped := false
	for _, c := range text + "." {
		switch {
		case escaped:
			word.WriteRune(c)
			escaped = false
		case c == '\\':
			escaped = true
		case c == '.' && word.Len() == 0:
			return nil, errors.New("has an empty name")
		case c == '.':
			words = append(words, word.String())
			word.Reset()
		case strings.ContainsRune(reserved, c) || unicode.IsSpace(c):
			return nil, fmt.Errorf(`has %q; write a path as data.items.0.id, with \ before such a character in a name`, c)
		default:
			word.WriteRune(c)
		}
	}
	if word.Len() > 0 {
		return nil, errors.New(`ends with \`)
	}
	return words, nil
}

func (p path) check() error {
	switch p.root {
	case rootData:
	case rootID, rootSource, rootTime:
		if len(p.steps) > 0 {
			return fmt.Errorf("goes on after %s, which has no parts", p.root)
		}
	case rootType, rootSubject:
		if len(p.steps) > 1 || len(p.steps) == 1 && !isPosition(p.steps[0]) {
			return fmt.Errorf("may have only the position of a word after %[1]s, as in %[1]s.0", p.root)
		}
	case rootExtensions, rootHeaders:
		if len(p.steps) != 1 {
			return fmt.Errorf("must have one name after %[1]s, as in %[1]s.region", p.root)
		}
	default:
		return fmt.Errorf("must begin with data, id, type, source, subject, time, extensions or headers; "+
			"a field of the data is data.%s", p.text)
	}
	return nil
}

func isPosition(word string) bool {
	_, err := strconv.ParseUint(word, 10, 16)
	return err == nil
}
