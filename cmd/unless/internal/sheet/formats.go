package sheet

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
	"github.com/xuri/nfp"
)

// A workbook holds a date as a number with a format, and the format is made for the eye: 03/04/27 leaves the order
// open, and may hide the time of day. So each format is replaced by one that loses nothing.
const (
	// The marks are characters for private use. They tell such a cell from a text that reads the same.
	elapsedMark = "\uE001"
	dateMark    = "\uE000"
	dateFormat  = `"` + dateMark + `"yyyy-mm-dd hh:mm:ss`
	// elapsedFormat gives days, since the library's [h] counts from 1900 also in the system of 1904.
	elapsedFormat = `"` + elapsedMark + `"0.00000000`
	// noFormat is an id that no format has, for which the library gives a number's value.
	noFormat = -1
	// builtInElapsed is the id of [h]:mm:ss.
	builtInElapsed = 46
)

var (
	// dayZero matches the date that a time of day gets, in the system of 1900 and in that of 1904.
	dayZero = regexp.MustCompile(`^(?:1899-12-3[01]|1900-01-00|1904-01-01) `)
	// builtInDates has the ranges of the built-in formats that show a date or a time, in any language.
	builtInDates = [...][2]int{{14, 22}, {27, 36}, {45, 47}, {50, 58}, {71, 81}}
)

// unifyFormats changes the workbook's styles, in memory.
func (w workbook) unifyFormats() error {
	if w.Styles == nil || w.Styles.CellXfs == nil {
		return nil
	}
	codes := map[int]string{}
	if w.Styles.NumFmts != nil {
		for _, format := range w.Styles.NumFmts.NumFmt {
			codes[format.NumFmtID] = format.FormatCode
		}
	}
	used := len(w.Styles.CellXfs.Xf)
	date, err := w.addFormat(dateFormat)
	if err != nil {
		return err
	}
	elapsed, err := w.addFormat(elapsedFormat)
	if err != nil {
		return err
	}
	for i := range used {
		style := &w.Styles.CellXfs.Xf[i]
		if style.NumFmtID == nil {
			continue
		}
		switch meaningOf(*style.NumFmtID, codes[*style.NumFmtID]) {
		case showsDate:
			style.NumFmtID = date
		case showsElapsed:
			style.NumFmtID = elapsed
		case showsNumber:
			style.NumFmtID = new(noFormat)
		case showsPaddedNumber:
		}
	}
	return nil
}

func (w workbook) addFormat(code string) (id *int, err error) {
	style, err := w.NewStyle(&excelize.Style{CustomNumFmt: &code})
	if err != nil {
		return nil, err
	}
	return w.Styles.CellXfs.Xf[style].NumFmtID, nil
}

type formatMeaning int

const (
	showsNumber formatMeaning = iota
	// showsPaddedNumber is a format such as 00000, with which a number stands for a key or a postal code.
	showsPaddedNumber
	showsDate
	showsElapsed
)

// meaningOf takes a format's id, and its code if the workbook gives one.
func meaningOf(id int, code string) formatMeaning {
	if code == "" && id == builtInElapsed {
		return showsElapsed
	}
	for _, ids := range builtInDates {
		if code == "" && id >= ids[0] && id <= ids[1] {
			return showsDate
		}
	}
	parser := nfp.NumberFormatParser()
	sections := parser.Parse(code)
	if len(sections) == 0 {
		return showsNumber
	}
	zeros, onlyZeros := 0, true
	for _, token := range sections[0].Items {
		switch token.TType {
		case nfp.TokenTypeElapsedDateTimes:
			return showsElapsed
		case nfp.TokenTypeDateTimes:
			return showsDate
		case nfp.TokenTypeZeroPlaceHolder:
			zeros += len(token.TValue)
		case nfp.TokenTypeLiteral:
		default:
			onlyZeros = false
		}
	}
	if onlyZeros && zeros > 1 {
		return showsPaddedNumber
	}
	return showsNumber
}

// cellText leaves of a date cell the date, the time of day, or both.
func cellText(cell string) string {
	if strings.Contains(cell, elapsedMark) {
		return elapsedText(cell)
	}
	text, isDate := strings.CutPrefix(cell, dateMark)
	switch {
	case !isDate:
		return cell
	case dayZero.MatchString(text):
		return dayZero.ReplaceAllString(text, "")
	}
	return strings.TrimSuffix(text, " 00:00:00")
}

func elapsedText(cell string) string {
	sign, number, _ := strings.Cut(cell, elapsedMark)
	days, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return cell
	}
	seconds := int64(math.Round(days * 24 * 60 * 60))
	return fmt.Sprintf("%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
}
