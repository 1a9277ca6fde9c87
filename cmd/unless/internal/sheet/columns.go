package sheet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unless/unless/action"
)

// Columns names the columns, or the fields of JSON Lines, that are not payload. Letter case does not count.
type Columns struct {
	// Key is "key" if it is empty.
	Key string
	// At is one column, or two for a date and a time of day. It is "at" if it is empty.
	At []string
	// Zone, Tenant and Tags are found by their names if they are empty.
	Zone, Tenant, Tags string
	// Plain has the columns that are payload, whatever their names or values suggest.
	Plain []string
}

// layout says which column has each part of a row. An empty name is a part that no column has.
type layout struct {
	kind, key, at, timeOfDay, zone, after, payload, tenant, tags string
	// named has the columns that the user asked for, which the file must have. Those in plain are among them.
	named, plain []string

	// The rest is set by [layout.infer].

	// titles has each column's name as the file writes it.
	titles map[string]string
	// inferred has the columns that only their names have put to use.
	inferred []string
	// mayBeTime and mayBeZone have the payload's columns whose names suggest those parts.
	mayBeTime, mayBeZone []string
	titleZone            *titleZone
}

func (c Columns) layout() layout {
	var l layout
	named := func(name string) string {
		name = fieldName(name)
		if name != "" {
			l.named = append(l.named, name)
		}
		return name
	}
	usual := func(name string) string {
		if slices.Contains(l.named, name) {
			return ""
		}
		return name
	}
	l.key, l.at = cmp.Or(named(c.Key), "key"), "at"
	l.zone, l.tenant, l.tags = named(c.Zone), named(c.Tenant), named(c.Tags)
	if len(c.At) > 0 {
		l.at = named(c.At[0])
	}
	if len(c.At) > 1 {
		l.timeOfDay = named(c.At[1])
	}
	for _, name := range c.Plain {
		l.plain = append(l.plain, named(name))
	}
	l.kind, l.after, l.payload = usual("kind"), usual("after"), usual("payload")
	return l
}

// Check refuses names that no file could satisfy.
func (c Columns) Check() error {
	l := c.layout()
	switch {
	case len(c.At) > 2:
		return errors.New("--at-column may be given once, or twice for a date and a time of day")
	case l.at == "" || len(c.At) == 2 && l.timeOfDay == "":
		return errors.New("--at-column needs the name of a column")
	case l.at == l.timeOfDay:
		return fmt.Errorf("--at-column names %q twice; give the date's column and the time of day's", l.at)
	}
	for _, name := range l.plain {
		if name == "" || l.owns(name) {
			return fmt.Errorf("--plain-column %q must name a column that has no other use", name)
		}
	}
	return nil
}

// owns says whether a column means something to the import, and so is not payload.
func (l layout) owns(name string) bool {
	owned := []string{l.kind, l.key, l.at, l.timeOfDay, l.zone, l.after, l.payload, l.tenant, l.tags}
	return name != "" && slices.Contains(owned, name)
}

// isFree says whether nothing has settled yet what a column is.
func (l layout) isFree(name string) bool {
	return name != "" && !l.owns(name) && !slices.Contains(l.plain, name)
}

// record takes a row's own parts from the texts of its columns.
func (l layout) record(texts map[string]string) record {
	return record{
		kind: texts[l.kind], key: texts[l.key], tenant: texts[l.tenant], tags: texts[l.tags],
		at: texts[l.at], timeOfDay: texts[l.timeOfDay], zone: texts[l.zone], after: texts[l.after],
	}
}

// tagsOf reads a list with any of the usual separators. A JSON array is for tags that contain one.
func tagsOf(text string) (action.Tags, error) {
	var tags []string
	if strings.HasPrefix(text, "[") {
		if json.Unmarshal([]byte(text), &tags) != nil {
			return action.Tags{}, fmt.Errorf(`tags %.40q are not a JSON array of texts; write them like a,b or ["a","b"]`, text)
		}
		return action.NewTags(tags...), nil
	}
	for tag := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(",;|\n", c) }) {
		tag = strings.TrimFunc(tag, isSpace)
		if tag != "" {
			tags = append(tags, tag)
		}
	}
	return action.NewTags(tags...), nil
}
