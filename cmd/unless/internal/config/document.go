package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// deepestKey is the depth of kinds.NAME.SETTING.
const deepestKey = 3

// deepestRuleKey is the depth of kinds.NAME.on.NUMBER.SETTING. The number is not in the file: it counts a kind's rules
// from 1, so that each has its own lines.
const deepestRuleKey = 5

const maxMistakes = 100

// document is a valid TOML file that knows the line of each key. The decoder gives a position only with its own
// errors, while most mistakes are found after it is done.
type document struct {
	path string
	data []byte
	// lineStarts has the offset of each line.
	lineStarts []int
	// keys has each table's header and each setting, in the order of the file.
	keys []writtenKey
	// firstLines has the line on which a key, or the start of one, first appears.
	firstLines map[string]int
	// ruleCounts has, by kind, how many rules have been located so far.
	ruleCounts map[string]int
	mistakes   Mistakes
	// blamed has the tables and keys that have a mistake.
	blamed map[string]bool
}

type writtenKey struct {
	key    []string
	offset int
}

func parseDocument(path string, data []byte) (*document, error) {
	// Windows editors write a byte order mark, and some write UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Mistakes{{path, 1, "the file is not UTF-8"}}
	}
	if err := checkSyntax(path, data); err != nil {
		return nil, err
	}

	d := &document{
		path: path, data: data,
		firstLines: map[string]int{}, ruleCounts: map[string]int{}, blamed: map[string]bool{},
	}
	offset := 0
	for line := range bytes.Lines(data) {
		d.lineStarts = append(d.lineStarts, offset)
		offset += len(line)
	}
	var parser unstable.Parser
	var header []string
	parser.Reset(data)
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			d.locate(header, node)
		} else {
			header = d.locate(nil, node)
		}
	}
	return d, nil
}

// checkSyntax decodes into a map, which takes any value, so that its errors are about the TOML alone.
func checkSyntax(path string, data []byte) error {
	err := toml.Unmarshal(data, new(map[string]any))
	if err == nil {
		return nil
	}
	line := 1
	if broken, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = broken.Position()
	}
	// What the parser puts in double quotes is a value.
	message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ` "`)
	return Mistakes{{path, line, "is not valid TOML: " + message}}
}

// locate notes where a table's header or a setting is, and returns its whole key, cut after the setting's name.
func (d *document) locate(within []string, node *unstable.Node) []string {
	if isSetting(within) {
		return within
	}
	key := slices.Clone(within)
	var offset int
	for parts := node.Key(); !isSetting(key) && parts.Next(); {
		if len(key) == len(within) {
			offset = int(parts.Node().Raw.Offset)
		}
		key = append(key, string(parts.Node().Data))
		d.noteLine(key, offset)
		switch {
		case !isRuleList(key):
		case node.Kind == unstable.ArrayTable && parts.IsLast():
			key = d.nextRule(key, offset)
		case d.ruleCounts[key[1]] > 0:
			// A header such as [kinds.NAME.on.when] belongs to the last rule.
			key = append(key, strconv.Itoa(d.ruleCounts[key[1]]))
		}
	}
	d.keys = append(d.keys, writtenKey{key[:min(len(key), deepestKey)], offset})
	if node.Kind == unstable.KeyValue {
		d.locateWithin(key, node.Value())
	}
	return key
}

// locateWithin notes the settings of an inline table, or of a list of rules that are written as such.
func (d *document) locateWithin(key []string, value *unstable.Node) {
	switch {
	case value.Kind == unstable.InlineTable:
		for children := value.Children(); children.Next(); {
			d.locate(key, children.Node())
		}
	case value.Kind == unstable.Array && isRuleList(key):
		for children := value.Children(); children.Next(); {
			if entry := children.Node(); entry.Kind == unstable.InlineTable {
				d.locateWithin(d.nextRule(key, int(entry.Raw.Offset)), entry)
			}
		}
	}
}

// nextRule notes the start of a rule, and returns its key.
func (d *document) nextRule(list []string, offset int) []string {
	kind := list[1]
	d.ruleCounts[kind]++
	key := ruleKey(kind, d.ruleCounts[kind])
	d.noteLine(key, offset)
	return key
}

func ruleKey(kind string, number int) []string {
	return []string{"kinds", kind, "on", strconv.Itoa(number)}
}

func isRuleList(key []string) bool {
	return len(key) == deepestKey && key[0] == "kinds" && key[2] == "on"
}

// isSetting reports whether a key ends at a setting, within whose value no line is noted.
func isSetting(key []string) bool {
	if len(key) > deepestKey {
		return len(key) == deepestRuleKey
	}
	return len(key) == deepestKey
}

func (d *document) noteLine(key []string, offset int) {
	if !d.has(key) {
		d.firstLines[joinKey(key)] = sort.SearchInts(d.lineStarts, offset+1)
	}
}

func (d *document) has(key []string) bool { return d.firstLines[joinKey(key)] > 0 }

// keyAt returns the key whose name or value is at a position. The key in a decoder's error is not whole
// inside an inline table.
func (d *document) keyAt(line, column int) []string {
	offset := d.lineStarts[line-1] + column - 1
	next := sort.Search(len(d.keys), func(i int) bool { return d.keys[i].offset > offset })
	return d.keys[max(next-1, 0)].key
}

// blame records a mistake at the line of a key, or else of its table.
func (d *document) blame(key []string, format string, args ...any) {
	mistake := Mistake{Path: d.path, Line: 1, Message: fmt.Sprintf(format, args...)}
	for depth := range key {
		if start := key[:depth+1]; d.has(start) {
			mistake.Line = d.firstLines[joinKey(start)]
			d.blamed[joinKey(start)] = true
		}
	}
	if len(d.mistakes) < maxMistakes && !slices.Contains(d.mistakes, mistake) {
		d.mistakes = append(d.mistakes, mistake)
	}
}

func joinKey(key []string) string { return fmt.Sprintf("%q", key) }
