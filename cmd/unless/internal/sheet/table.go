package sheet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/unless/unless/internal/wire"
)

const (
	// headerSearchLines and headerBytes bound the search for the header.
	headerSearchLines = 100
	headerBytes       = 64 << 10
)

// spoiledKey matches what a spreadsheet leaves of a number or a broken formula. 1042.0 is an id that was taken for a
// fraction, while 2.0 may well be a version.
var spoiledKey = regexp.MustCompile(`^(?:\d(?:[.,]\d+)?E\+\d+|\d{3,}\.0|Err:\d{3}|` +
	`#(?:N/A|NV|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT)!))$`)

// header is the row that names the columns.
type header struct {
	layout layout
	line   int
	// titles has the names as the file writes them, and names has them in lower case.
	titles, names []string
	// separator and rest, which is the text from the header on, are set in a CSV file.
	separator rune
	rest      string
}

func newHeader(line int, cells []string) *header {
	h := &header{line: line}
	for _, cell := range cells {
		h.titles = append(h.titles, strings.TrimFunc(cell, isSpace))
		h.names = append(h.names, fieldName(cell))
	}
	return h
}

// has is false for the empty name, which in a layout means no column.
func (h *header) has(name string) bool { return name != "" && slices.Contains(h.names, name) }

// findHeader returns the first row that names a key and a time.
func (l layout) findHeader(candidates iter.Seq[*header]) *header {
	for h := range candidates {
		if h.has(l.key) && (h.has(l.at) || h.has(l.after)) {
			return h
		}
	}
	return nil
}

// noHeader shows the columns of the likeliest header, which is the first row that has the most names.
func (l layout) noHeader(candidates iter.Seq[*header]) error {
	var columns []string
	for h := range candidates {
		if names := h.columns(); len(names) > len(columns) {
			columns = names
		}
	}
	return fmt.Errorf("no header was found in the first %d lines: one row must name the columns %q and %q, or %[2]q and \"after\"; "+
		"give other names with --key-column and --at-column; the file seems to have %[4]s", headerSearchLines, l.key, l.at, listed(columns))
}

func (h *header) columns() []string {
	return slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return name == "" })
}

func listed(columns []string) string {
	const maxListed = 40
	return fmt.Sprintf("the columns %.60q", columns[:min(len(columns), maxListed)])
}

// useHeader checks a header, and gives it the layout of its rows.
func (b *builder) useHeader(h *header) (err error) {
	h.layout, err = b.layout.infer(h.titles, h.has(b.layout.at))
	if err := cmp.Or(b.checkHeader(h), err); err != nil {
		return fmt.Errorf("line %d: %w", h.line, err)
	}
	return nil
}

func (b *builder) checkHeader(h *header) error {
	for _, name := range b.layout.named {
		if !h.has(name) {
			return fmt.Errorf("the header has no column %q; it has %s", name, listed(h.columns()))
		}
	}
	if b.Kind == "" && !h.has(b.layout.kind) {
		return errors.New("the header has no kind column; add one, or give --kind")
	}
	seen, hasPayload := map[string]bool{}, h.has(b.layout.payload)
	for _, name := range h.names {
		if name == "" {
			continue
		}
		if seen[name] {
			return fmt.Errorf("two columns are named %q; rename one", name)
		}
		seen[name] = true
		if hasPayload && !h.layout.owns(name) {
			b.note("column %q is left out, as there is a payload column", name)
		}
	}
	return nil
}

// noteRowAbove finds a row that sorting a sheet moved above its header. It
// is no error, since a title such as "Exported,2027-03-25" looks the same.
func (b *builder) noteRowAbove(h *header, line int, cells []string) {
	if r, err := h.record(cells); err == nil && r.key != "" && r.hasTime() {
		b.note("line %d looks like a row, but is left out, as it is above the header on line %d", line, h.line)
	}
}

// trimCells returns how many cells are not empty.
func trimCells(cells []string) (filled int) {
	for i, cell := range cells {
		cells[i] = strings.TrimFunc(cell, isSpace)
		if cells[i] != "" {
			filled++
		}
	}
	return filled
}

func (h *header) record(cells []string) (r record, err error) {
	values := make(map[string]string, len(h.names))
	for _, name := range h.names {
		if name != "" {
			values[name] = ""
		}
	}
	for i, cell := range cells {
		switch {
		case cell == "":
		case i >= len(h.names) || h.names[i] == "":
			return r, h.unnamed(i, cell)
		default:
			values[h.names[i]] = cell
		}
	}
	r = h.layout.record(values)
	for _, cell := range [...][2]string{{"key", r.key}, {"tenant", r.tenant}, {"tag", r.tags}} {
		if spoiledKey.MatchString(cell[1]) {
			return r, fmt.Errorf("%s %q is what a spreadsheet makes of a number or a broken formula; format the column as text", cell[0], cell[1])
		}
	}
	payload, hasPayload := values[h.layout.payload]
	maps.DeleteFunc(values, func(name, _ string) bool { return h.layout.owns(name) })
	r.others = values
	switch {
	case !hasPayload:
		r.payload, err = payloadOf(values)
	case payload != "":
		if err = json.Unmarshal([]byte(payload), &r.payload); err != nil {
			err = fmt.Errorf("payload is not JSON (%w); for plain text, give the column another name", err)
		}
	}
	return r, err
}

func (h *header) unnamed(column int, cell string) error {
	err := fmt.Errorf("has %.40q in column %d, which the header does not name", cell, column+1)
	if h.separator == 0 {
		return err
	}
	return fmt.Errorf("%w; a cell that holds %q must be in quotes", err, h.separator)
}

// payloadOf makes a payload of the fields that mean nothing to the import, in the order of their names.
func payloadOf[V string | json.RawMessage](values map[string]V) (json.RawMessage, error) {
	if len(values) == 0 {
		return nil, nil
	}
	return wire.Marshal(values)
}

func fieldName(text string) string { return strings.ToLower(strings.TrimFunc(text, isSpace)) }

// isSpace includes the invisible characters that come with text copied from a web page.
func isSpace(c rune) bool { return unicode.IsSpace(c) || c == '\u200B' || c == '\uFEFF' }
