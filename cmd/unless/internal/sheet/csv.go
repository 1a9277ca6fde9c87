package sheet

import (
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"strings"
)

// possibleHeaders yields each of the first lines, as read with each separator.
func possibleHeaders(text string) iter.Seq[*header] {
	return func(yield func(*header) bool) {
		for line, rest := 1, text; line <= headerSearchLines && rest != ""; line++ {
			for _, separator := range ",;\t|" {
				cells, err := newCSV(rest[:min(len(rest), headerBytes)], separator).Read()
				if err != nil || rest[0] == '\n' {
					continue
				}
				h := newHeader(line, cells)
				h.separator, h.rest = separator, rest
				if !yield(h) {
					return
				}
			}
			_, rest, _ = strings.Cut(rest, "\n")
		}
	}
}

func newCSV(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	// Trimming would swallow the tabs round an empty cell.
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func (b *builder) readCSV(text string, h *header) error {
	if err := b.useHeader(h); err != nil {
		return err
	}
	for i, content := range strings.Split(text[:len(text)-len(h.rest)], "\n") {
		reader := newCSV(content, h.separator)
		reader.LazyQuotes = true
		cells, _ := reader.Read()
		trimCells(cells)
		b.noteRowAbove(h, i+1, cells)
	}
	reader := newCSV(h.rest, h.separator)
	if _, err := reader.Read(); err != nil {
		return err
	}
	for {
		start := reader.InputOffset()
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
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
		b.take(h.line+line-1, h.layout, r, err)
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
