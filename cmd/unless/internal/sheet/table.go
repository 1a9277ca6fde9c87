package sheet

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/unless/unless/internal/api/wire"
)

const (
	// headerSearchLines and headerBytes bound the search for the header.
	headerSearchLines = 100
	headerBytes       = 64 << 10
)

// spoiledKey matches what a spreadsheet leaves of a long number or a broken formula.
var spoiledKey = regexp.MustCompile(`^(?:\d(?:[.,]\d+)?E\+\d+|Err:\d{3}|#(?:N/A|NV|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT)!))$`)

// header is the row that names the columns.
type header struct {
	layout    layout
	line      int
	names     []string
	separator rune
	// rest is the text from the header on.
	rest string
}

// has is false for the empty name, which in a layout means no column.
func (h *header) has(name string) bool { return name != "" && slices.Contains(h.names, name) }

// possibleHeaders yields each of the first lines, as read with each separator.
func (l layout) possibleHeaders(text string) iter.Seq[*header] {
	return func(yield func(*header) bool) {
		for line, rest := 1, text; line <= headerSearchLines && rest != ""; line++ {
			for _, separator := range ",;\t|" {
				names, err := newCSV(rest[:min(len(rest), headerBytes)], separator).Read()
				for i, name := range names {
					names[i] = fieldName(name)
				}
				if err == nil && rest[0] != '\n' && !yield(&header{l, line, names, separator, rest}) {
					return
				}
			}
			_, rest, _ = strings.Cut(rest, "\n")
		}
	}
}

// findHeader returns the first row that names a key and a time, whichever separator that takes.
func (l layout) findHeader(text string) *header {
	for h := range l.possibleHeaders(text) {
		if h.has(l.key) && (h.has(l.at[0]) || h.has(l.after)) {
			return h
		}
	}
	return nil
}

// noHeader shows the columns of the likeliest header, which is the first row that has the most names.
func (l layout) noHeader(text string) error {
	var columns []string
	for h := range l.possibleHeaders(text) {
		if names := h.columns(); len(names) > len(columns) {
			columns = names
		}
	}
	return fmt.Errorf("no header was found in the first %d lines: one row must name the columns %q and %q, or %[2]q and \"after\"; "+
		"give other names with --key-column and --at-column; the file seems to have %[4]s", headerSearchLines, l.key, l.at[0], listed(columns))
}

func (h *header) columns() []string {
	return slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return name == "" })
}

func listed(columns []string) string {
	const maxListed = 40
	return fmt.Sprintf("the columns %.60q", columns[:min(len(columns), maxListed)])
}

func newCSV(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	// Trimming would swallow the tabs round an empty cell.
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func (b *builder) readTable(text string) error {
	h := b.layout.findHeader(text)
	if h == nil {
		return b.layout.noHeader(text)
	}
	if err := b.checkHeader(h); err != nil {
		return fmt.Errorf("line %d: %w", h.line, err)
	}
	b.noteRowsAbove(h, text[:len(text)-len(h.rest)])
	reader := newCSV(h.rest, h.separator)
	if _, err := reader.Read(); err != nil {
		return err
	}
	for {
		start := reader.InputOffset()
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			if h.has(b.layout.at[0]) && !h.has(b.layout.payload) {
				b.noteTimeColumns(h.names)
			}
			return nil
		}
		var line int
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			line = broken.StartLine
			cells, err = h.mend(broken, h.rest[start:reader.InputOffset()])
		} else {
			line, _ = reader.FieldPos(0)
		}
		var r record
		if err == nil {
			if trimCells(cells) == 0 {
				continue
			}
			r, err = h.record(cells)
		}
		b.take(h.line+line-1, r, err)
	}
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
		if seen[name] = true; hasPayload && !b.layout.owns(name) {
			b.note("column %q is left out, as there is a payload column", name)
		}
	}
	return nil
}

// noteRowsAbove finds the rows that sorting a sheet moved above its header. They
// are no error, since a title such as "Exported,2027-03-25" looks the same.
func (b *builder) noteRowsAbove(h *header, above string) {
	for i, content := range strings.Split(above, "\n") {
		reader := newCSV(content, h.separator)
		reader.LazyQuotes = true
		cells, _ := reader.Read()
		trimCells(cells)
		if r, err := h.record(cells); err == nil && r.key != "" && r.hasTime() {
			b.note("line %d looks like a row, but is left out, as it is above the header on line %d", i+1, h.line)
		}
	}
}

// mend reads a line with a quote inside an unquoted cell, as in 12" pipe. Only one line is
// read so leniently, since a quote that is never closed would swallow the rows after it.
func (h *header) mend(broken *csv.ParseError, raw string) ([]string, error) {
	if !errors.Is(broken, csv.ErrBareQuote) || broken.Line != broken.StartLine {
		return nil, errors.New(`has a quote that is not closed, or text after a closing quote; inside quotes, write " as ""`)
	}
	reader := newCSV(raw, h.separator)
	reader.LazyQuotes = true
	return reader.Read()
}

// trimCells returns how many cells are not empty.
func trimCells(cells []string) (filled int) {
	for i, cell := range cells {
		if cells[i] = strings.TrimFunc(cell, isSpace); cells[i] != "" {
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
			return r, fmt.Errorf("has %.40q in column %d, which the header does not name; a cell that holds %q must be in quotes",
				cell, i+1, h.separator)
		default:
			values[h.names[i]] = cell
		}
	}
	r = h.layout.record(values)
	for _, cell := range [...][2]string{{"key", r.key}, {"tenant", r.tenant}, {"tag", r.tags}} {
		if spoiledKey.MatchString(cell[1]) {
			return r, fmt.Errorf("%s %q is what a spreadsheet makes of a long number or a broken formula; format the column as text", cell[0], cell[1])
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
