package sheet_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/test/testkit"
)

// formatted is a cell with a built-in format, or with one of its own.
type formatted struct {
	value any
	id    int
	code  string
}

// digits is a number as a file has it, which no float has rounded.
type digits string

func newBook(t *testing.T) *excelize.File {
	book := excelize.NewFile()
	t.Cleanup(func() { _ = book.Close() })
	return book
}

func fill(t *testing.T, book *excelize.File, name string, rows ...[]any) *excelize.File {
	t.Helper()
	testkit.Must(book.NewSheet(name))(t)
	for y, row := range rows {
		for x, value := range row {
			cell := testkit.Must(excelize.CoordinatesToCellName(x+1, y+1))(t)
			switch value := value.(type) {
			case digits:
				testkit.Check(t, book.SetCellDefault(name, cell, string(value)))
			case formatted:
				style := &excelize.Style{NumFmt: value.id, Font: &excelize.Font{Bold: true}}
				if value.code != "" {
					style.CustomNumFmt = &value.code
				}
				testkit.Check(t, book.SetCellValue(name, cell, value.value))
				testkit.Check(t, book.SetCellStyle(name, cell, cell, testkit.Must(book.NewStyle(style))(t)))
			default:
				testkit.Check(t, book.SetCellValue(name, cell, value))
			}
		}
	}
	return book
}

func saved(t *testing.T, book *excelize.File) string {
	return testkit.Must(book.WriteToBuffer())(t).String()
}

// april3 is the serial number of 3 April 2031, and april3From1904 is that in the other system.
const april3, april3From1904 = 47941, 47941 - 1462

func TestAWorkbooksDatesAreReadWhateverTheirFormat(t *testing.T) {
	const halfPastNine = 9.5 / 24
	for from1904, day := range map[bool]float64{false: april3, true: april3From1904} {
		for _, row := range [][]any{
			{formatted{value: day + halfPastNine, id: 22}},
			{formatted{value: day + halfPastNine, id: 14}},
			{formatted{value: day + halfPastNine - 1e-9, code: `[$-407]dd\.mm\.yy;@`}},
			{formatted{value: day, id: 14}, formatted{value: halfPastNine, id: 18}},
			{formatted{value: day, code: "d mmm"}, formatted{value: halfPastNine, code: "[h]:mm"}},
			{formatted{value: day, id: 15}, "9:30 AM"},
			{formatted{value: "2031-04-03 09:30", id: 14}},
		} {
			book := newBook(t)
			testkit.Check(t, book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904}))
			fill(t, book, "Sheet1", []any{"Visits"}, nil, []any{"Key", "At", "Time"}, append([]any{"k"}, row...))
			if got := said(saved(t, book), withColumns(sheet.Columns{})); got != "k 2031-04-03T09:30:00Z" {
				t.Errorf("%v, from 1904 %t: got %s", row, from1904, got)
			}
		}
	}
}

func TestAWorkbooksCellsKeepTheirValues(t *testing.T) {
	at := time.Date(2031, time.April, 3, 9, 30, 0, 0, time.UTC)
	for _, c := range []struct {
		key, value any
		want       string
	}{
		{123456789012345, 0.1 + 0.2, `123456789012345 2031-04-03T09:30:00Z {"v":"0.3"}`},
		{formatted{value: 123456789012}, true, `123456789012 2031-04-03T09:30:00Z {"v":"TRUE"}`},
		{digits("1.23456789012E+11"), digits("19.989999999999998"), `123456789012 2031-04-03T09:30:00Z {"v":"19.99"}`},
		{formatted{value: 42, code: "00000"}, formatted{value: 1234.5, id: 3}, `00042 2031-04-03T09:30:00Z {"v":"1234.5"}`},
		{"12345678901234567890", formatted{value: april3, id: 14}, `12345678901234567890 2031-04-03T09:30:00Z {"v":"2031-04-03"}`},
		{"007", formatted{value: 0, id: 20}, `007 2031-04-03T09:30:00Z {"v":"00:00:00"}`},
		{digits("1234567890123450"), "", "format the column as text"},
		{digits("1.2345678901234501E+19"), "", "format the column as text"},
		{"1234567890123450", formatted{value: 1.5, id: 46}, `1234567890123450 2031-04-03T09:30:00Z {"v":"36:00:00"}`},
		{"#REF!", "", "line 2: key"},
	} {
		book := fill(t, newBook(t), "Sheet1", []any{"key", "at", "v"}, []any{c.key, at, c.value})
		if got := said(saved(t, book), withColumns(sheet.Columns{})); !strings.Contains(got, c.want) {
			t.Errorf("%v, %v: got %s, want %s", c.key, c.value, got, c.want)
		}
	}
}

func TestTheSheetIsNeverAGuess(t *testing.T) {
	header := []any{"key", "after"}
	book := fill(t, newBook(t), "Sheet1", []any{"About this file"})
	fill(t, book, "North", header, []any{"n", "1h"})
	fill(t, book, "Old", header, []any{"o", "1h"})
	testkit.Check(t, book.SetSheetVisible("Old", false))
	o := withColumns(sheet.Columns{})
	got := read(t, saved(t, book), o)
	if len(got.Rows) != 1 || got.Rows[0].Key != "n" || !strings.Contains(fmt.Sprint(got.Notes), `"Sheet1" is left out`) {
		t.Errorf("got %+v", got)
	}

	fill(t, book, "South", header, []any{"s", "1h"})
	for name, want := range map[string]string{
		"":       `["North" "South"] all have a header; name one with --sheet`,
		"south":  "s 0001",
		"Old":    "o 0001",
		"East":   "is not in the workbook",
		"Sheet1": "no header was found",
	} {
		o.Sheet = name
		if got := said(saved(t, book), o); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
}

// repacked writes a workbook again, with its sheet as change makes it.
func repacked(t *testing.T, book string, change func(to *zip.Writer, name string, content []byte)) string {
	var out bytes.Buffer
	to := zip.NewWriter(&out)
	for _, part := range testkit.Must(zip.NewReader(strings.NewReader(book), int64(len(book))))(t).File {
		if part.Name == "xl/worksheets/sheet1.xml" {
			change(to, part.Name, testkit.Must(io.ReadAll(testkit.Must(part.Open())(t)))(t))
		} else {
			testkit.Check(t, to.Copy(part))
		}
	}
	testkit.Check(t, to.Close())
	return out.String()
}

func TestUnreadableWorkbooksGetTheCause(t *testing.T) {
	good := saved(t, fill(t, newBook(t), "Sheet1", []any{"key", "after"}, []any{"a", "1h"}, []any{"b", "1h"}))
	cutShort := repacked(t, good, func(to *zip.Writer, name string, content []byte) {
		testkit.Must(testkit.Must(to.Create(name))(t).Write(content[:bytes.LastIndex(content, []byte("<row"))]))(t)
	})
	huge := repacked(t, good, func(to *zip.Writer, name string, _ []byte) {
		testkit.Must(to.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: 1 << 30}))(t)
	})
	var other bytes.Buffer
	archive := zip.NewWriter(&other)
	testkit.Must(archive.Create("rows.csv"))(t)
	testkit.Check(t, archive.Close())

	for want, file := range map[string]string{
		"cannot be read as an .xlsx": good[:len(good)/2],
		"is damaged":                 cutShort,
		"256 MiB unpacked":           huge,
		"save the sheet as":          other.String(),
		"or has a password":          "\xD0\xCF\x11\xE0",
	} {
		if got := said(file, withColumns(sheet.Columns{})); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
