package sheet

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxUnpackedBytes bounds a workbook, which a small zip can make very large.
const maxUnpackedBytes = maxFileBytes

const (
	zipSignature = "PK\x03\x04"
	// compoundSignature begins an .xls file, and an .xlsx file that has a password.
	compoundSignature = "\xD0\xCF\x11\xE0"
)

// roundedNumber matches what a spreadsheet keeps of a number that has more than 15 digits.
var roundedNumber = regexp.MustCompile(`^[1-9]\d{14}0+$`)

// workbook is an .xlsx file.
type workbook struct{ *excelize.File }

// sheetRow has the texts of a row's cells, from the first column on.
type sheetRow struct {
	number int
	cells  []string
	hidden bool
}

func (b *builder) readWorkbook(data []byte) error {
	// With equal limits, no part is unpacked into a temporary file.
	limits := excelize.Options{UnzipSizeLimit: maxUnpackedBytes, UnzipXMLSizeLimit: maxUnpackedBytes}
	file, err := excelize.OpenReader(bytes.NewReader(data), limits)
	if err != nil {
		return fmt.Errorf("the file cannot be read as an .xlsx workbook of up to %d MiB unpacked (%w); save the sheet as .xlsx or CSV",
			maxUnpackedBytes>>20, err)
	}
	defer file.Close()
	book := workbook{file}
	if err := book.checkWhole(); err != nil {
		return fmt.Errorf("the workbook is damaged: %w", err)
	}
	if err := book.unifyFormats(); err != nil {
		return fmt.Errorf("the workbook's formats cannot be read: %w", err)
	}
	name, h, err := b.chooseSheet(book)
	if err != nil {
		return err
	}
	if err := b.readSheet(book, name, h); err != nil {
		return fmt.Errorf("sheet %q: %w", name, err)
	}
	return nil
}

// checkWhole finds broken XML, at which the library would end a sheet without an error.
func (w workbook) checkWhole() (err error) {
	w.Pkg.Range(func(path, part any) bool {
		name, _ := path.(string)
		content, _ := part.([]byte)
		if !strings.HasPrefix(name, "xl/worksheets/") || !strings.HasSuffix(name, ".xml") {
			return true
		}
		decoder := xml.NewDecoder(bytes.NewReader(content))
		decoder.CharsetReader = w.CharsetReader
		for err == nil {
			_, err = decoder.Token()
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return err == nil
	})
	return err
}

// chooseSheet returns the named sheet, or else the one visible sheet that has a header.
func (b *builder) chooseSheet(book workbook) (name string, h *header, err error) {
	names, err := book.candidates(b.Sheet)
	if err != nil {
		return "", nil, err
	}
	var withHeader, without []string
	var tops []*header
	for _, candidate := range names {
		top, err := book.top(candidate)
		if err != nil {
			return "", nil, fmt.Errorf("sheet %q: %w", candidate, err)
		}
		tops = append(tops, top...)
		if found := b.layout.findHeader(slices.Values(top)); found != nil {
			withHeader, h = append(withHeader, candidate), found
		} else if len(top) > 0 {
			without = append(without, candidate)
		}
	}
	switch {
	case len(withHeader) == 0:
		return "", nil, b.layout.noHeader(slices.Values(tops))
	case len(withHeader) > 1:
		return "", nil, fmt.Errorf("the sheets %.60q all have a header; name one with --sheet", withHeader)
	}
	for _, other := range without {
		b.note("sheet %q is left out, as it has no header", other)
	}
	return withHeader[0], h, nil
}

func (w workbook) candidates(named string) ([]string, error) {
	all := w.GetSheetList()
	if named == "" {
		return slices.DeleteFunc(all, func(name string) bool {
			visible, err := w.GetSheetVisible(name)
			return err == nil && !visible
		}), nil
	}
	i := slices.IndexFunc(all, func(name string) bool { return fieldName(name) == fieldName(named) })
	if i < 0 {
		return nil, fmt.Errorf("--sheet %q is not in the workbook, which has %.60q", named, all)
	}
	return all[i : i+1], nil
}

// top returns the rows of a sheet that may be its header.
func (w workbook) top(name string) (top []*header, err error) {
	for row, err := range w.rows(name) {
		if err != nil || row.number > headerSearchLines {
			return top, err
		}
		top = append(top, newHeader(row.number, row.cells))
	}
	return top, nil
}

func (b *builder) readSheet(book workbook, name string, h *header) error {
	if err := b.useHeader(h); err != nil {
		return err
	}
	for row, err := range book.rows(name) {
		switch {
		case err != nil:
			return err
		case row.number < h.line:
			b.noteRowAbove(h, row.number, row.cells)
		case row.number > h.line:
			if row.hidden {
				b.note("hidden rows are imported like the others")
			}
			r, err := h.record(row.cells)
			if err == nil && roundedNumber.MatchString(r.key) {
				err = book.checkIsText(name, slices.Index(h.names, h.layout.key)+1, row.number)
			}
			b.take(row.number, h.layout, r, err)
		}
	}
	return nil
}

// checkIsText refuses a key whose cell is a number. The library then holds the sheet in memory, so it is asked only in doubt.
func (w workbook) checkIsText(name string, column, row int) error {
	cell, err := excelize.CoordinatesToCellName(column, row)
	if err != nil {
		return err
	}
	cellType, err := w.GetCellType(name, cell)
	if err == nil && (cellType == excelize.CellTypeUnset || cellType == excelize.CellTypeNumber) {
		return errors.New("key is a number of over 15 digits, which a spreadsheet rounds; format the column as text, and fill it in again")
	}
	return err
}

// rows yields the rows that are not empty. It streams them, so that only the unpacked file is in memory.
func (w workbook) rows(name string) iter.Seq2[sheetRow, error] {
	return func(yield func(sheetRow, error) bool) {
		rows, err := w.Rows(name)
		if err != nil {
			yield(sheetRow{}, err)
			return
		}
		defer rows.Close()
		size := 0
		for number := 1; rows.Next(); number++ {
			row := sheetRow{number: number, hidden: rows.GetRowOpts().Hidden}
			row.cells, err = rows.Columns()
			for i, cell := range row.cells {
				row.cells[i] = cellText(cell)
				size += len(cell) + 1
			}
			// Cells share their texts, so the unpacked size does not bound them.
			if err == nil && size > maxFileBytes {
				err = fmt.Errorf("its cells hold over %d MiB; split it", maxFileBytes>>20)
			}
			if err != nil {
				break
			}
			if trimCells(row.cells) > 0 && !yield(row, nil) {
				return
			}
		}
		if err := cmp.Or(err, rows.Error()); err != nil {
			yield(sheetRow{}, err)
		}
	}
}
