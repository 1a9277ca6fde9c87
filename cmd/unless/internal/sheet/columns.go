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
	// Tenant and Tags have no default, so columns with those names are payload unless they are named here.
	Tenant, Tags string
}

// layout says which column has each part of a row. An empty name is a part that no column has.
type layout struct {
	kind, key, after, payload, tenant, tags string
	at                                      []string
	// named has the columns that the user asked for, which the file must have.
	named []string
}

func (c Columns) layout() layout {
	var l layout
	named := func(name string) string {
		if name = fieldName(name); name != "" {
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
	l.key, l.tenant, l.tags = cmp.Or(named(c.Key), "key"), named(c.Tenant), named(c.Tags)
	for _, name := range c.At {
		l.at = append(l.at, named(name))
	}
	if len(l.at) == 0 {
		l.at = []string{"at"}
	}
	l.kind, l.after, l.payload = usual("kind"), usual("after"), usual("payload")
	return l
}

// Check refuses names that no file could satisfy.
func (c Columns) Check() error {
	switch at := c.layout().at; {
	case len(at) > 2:
		return errors.New("--at-column may be given once, or twice for a date and a time of day")
	case slices.Contains(at, ""):
		return errors.New("--at-column needs the name of a column")
	case len(at) == 2 && at[0] == at[1]:
		return fmt.Errorf("--at-column names %q twice; give the date's column and the time of day's", at[0])
	}
	return nil
}

// owns says whether a column means something to the import, and so is not payload.
func (l layout) owns(name string) bool {
	return name != "" && (slices.Contains(l.at, name) || slices.Contains([]string{l.kind, l.key, l.after, l.payload, l.tenant, l.tags}, name))
}

// record takes a row's own parts from the texts of its columns.
func (l layout) record(texts map[string]string) record {
	r := record{kind: texts[l.kind], key: texts[l.key], at: texts[l.at[0]], after: texts[l.after], tenant: texts[l.tenant], tags: texts[l.tags]}
	if len(l.at) == 2 {
		r.timeOfDay = texts[l.at[1]]
	}
	return r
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
		if tag = strings.TrimFunc(tag, isSpace); tag != "" {
			tags = append(tags, tag)
		}
	}
	return action.NewTags(tags...), nil
}
