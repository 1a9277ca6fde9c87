package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// deepestKey is the depth of kinds.NAME.SETTING.
const deepestKey = 3

// document is a TOML file that knows the line of each key.
type document struct {
	path     string
	root     map[string]any
	offsets  map[string]int
	text     string
	mistakes Mistakes
}

func parseDocument(path string, data []byte) (*document, error) {
	// Windows editors write a byte order mark, and some write UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Mistakes{{path, 1, "the file is not UTF-8"}}
	}
	d := &document{path: path, offsets: map[string]int{}, text: string(data)}
	if err := toml.Unmarshal(data, &d.root); err != nil {
		line := 1
		if broken, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = broken.Position()
		}
		// What the parser puts in double quotes is a value.
		message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ` "`)
		return nil, Mistakes{{path, line, "is not valid TOML: " + message}}
	}

	var parser unstable.Parser
	var table []string
	for parser.Reset(data); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			d.locate(table, node)
		} else {
			table = d.locate(nil, node)
		}
	}
	return d, nil
}

// locate notes where a table or a key first appears, and returns its whole key.
func (d *document) locate(within []string, node *unstable.Node) []string {
	key := slices.Clone(within)
	for parts := node.Key(); len(key) <= deepestKey && parts.Next(); {
		key = append(key, string(parts.Node().Data))
		if _, seen := d.offsets[joinKey(key)]; !seen {
			d.offsets[joinKey(key)] = int(parts.Node().Raw.Offset)
		}
	}
	if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable && len(key) < deepestKey {
		for children := node.Value().Children(); children.Next(); {
			d.locate(key, children.Node())
		}
	}
	return key
}

// blame records a mistake at the line of a key, or else of its table.
func (d *document) blame(key []string, format string, args ...any) {
	const maxMistakes = 100
	if len(d.mistakes) == maxMistakes {
		return
	}
	offset, found := 0, false
	for ; !found && len(key) > 0; key = key[:len(key)-1] {
		offset, found = d.offsets[joinKey(key)]
	}
	d.mistakes = append(d.mistakes, Mistake{d.path, 1 + strings.Count(d.text[:offset], "\n"), fmt.Sprintf(format, args...)})
}

func joinKey(key []string) string { return fmt.Sprintf("%q", key) }
