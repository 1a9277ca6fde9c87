// Package exportfile runs `unless export`, and `unless import` of what that has written.
// Both hold only a few lines in memory.
package exportfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// headerBytes is how far into a file the type of its first line is looked for.
const headerBytes = 4 << 10

var errCutShort = errors.New("the export is cut short: its last line is missing")

// Begins reports whether a file is an export. It takes nothing from the reader.
func Begins(file *bufio.Reader) bool {
	start, _ := file.Peek(headerBytes) // A shorter file gives what it has, and an error comes again at the next read.
	first, _, _ := bytes.Cut(start, []byte("\n"))
	var header wire.ExportHeader
	if json.Unmarshal(first, &header) == nil {
		return header.Type == wire.LineHeader
	}
	return bytes.HasPrefix(first, []byte(`{"type":"`+wire.LineHeader+`"`))
}

// line is one line of an export, with the fields that say what it is.
type line struct {
	number int
	// text is valid until the next line is read.
	text []byte

	Type    wire.LineType  `json:"type"`
	Kind    string         `json:"kind"`
	Key     string         `json:"key"`
	Running bool           `json:"running"`
	Reason  rules.Omission `json:"reason"`
	Rows    int            `json:"rows"`
	Detail  string         `json:"detail"`
}

func (l line) isRow() bool { return l.Type == wire.LineAction || l.Type == wire.LineSeries }

// read calls each with every line that is not empty. It returns no error only if the export is whole.
func read(from io.Reader, each func(line) error) (*summary, error) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, wire.MaxExportLineBytes)
	sum := newSummary()
	number := 0
	for lines.Scan() {
		number++
		l := line{number: number, text: bytes.TrimSpace(lines.Bytes())}
		if len(l.text) == 0 {
			continue
		}
		if err := json.Unmarshal(l.text, &l); err != nil {
			return nil, errors.Join(lines.Err(), fmt.Errorf("line %d is damaged or cut short: %w", number, err))
		}
		if err := sum.add(l); err != nil {
			return nil, err
		}
		if err := each(l); err != nil {
			return nil, err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is over %d MiB", number+1, wire.MaxExportLineBytes>>20)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errCutShort, err)
	case !sum.ended:
		return nil, errCutShort
	}
	return sum, nil
}
