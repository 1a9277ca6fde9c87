// Package sheet reads the files of `unless import`: CSV and JSON Lines, as people save them.
package sheet

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/moment"
	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/internal/rules"
)

const (
	maxFileBytes = 256 << 20
	// maxRowsOfKey is how many unsettled actions a key can hold.
	maxRowsOfKey = 64
)

// Options says what a file may leave unsaid.
type Options struct {
	// Kind is for the rows that name none.
	Kind    string
	Columns Columns
	Times   moment.Reader
	// Encoding names the encoding of a file that is neither UTF-8 nor UTF-16.
	Encoding string
	// Label goes into every id, so that the same rows under another label are new actions.
	Label string
	Now   time.Time
}

// Row is one schedule. Its id follows from its kind, key and time alone, so no
// way of saving the file changes it.
type Row struct {
	Line int
	wire.ScheduleRequest
}

// Problem is what is wrong with a row.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Sheet is what a file holds. Its rows are fit to schedule only if it has no problems.
type Sheet struct {
	Rows     []Row
	Problems []Problem
	// Notes are about what was left out or looks like a slip.
	Notes       []string
	UnusedTimes []UnusedTime
}

// record is a row whose format is dealt with, but whose values are not checked yet.
type record struct {
	kind, key, at, after string
	// timeOfDay is the second of two columns for at.
	timeOfDay, tenant, tags string
	payload                 json.RawMessage
	// others has the texts of the columns that mean nothing to the import.
	others map[string]string
}

// hasTime says whether the record's time has a reading, in any zone and date order.
func (r record) hasTime() bool {
	at := moment.Join(r.at, r.timeOfDay)
	_, dayFirst := moment.Reader{Zone: time.UTC, Order: moment.DayFirst}.Parse(at)
	_, monthFirst := moment.Reader{Zone: time.UTC, Order: moment.MonthFirst}.Parse(at)
	_, delay := r.delay()
	return dayFirst == nil || monthFirst == nil || delay == nil
}

func (r record) delay() (time.Duration, error) {
	return wire.ParseDuration(strings.Join(strings.FieldsFunc(r.after, isSpace), ""))
}

// Read checks a whole file. An error is about the file, and a [Problem] about one row.
func Read(from io.Reader, options Options) (*Sheet, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB; split it", maxFileBytes>>20)
	}
	text, err := decode(data, options.Encoding)
	if err != nil {
		return nil, err
	}
	sheet, err := parse(text, options)
	if err != nil {
		return nil, err
	}
	for i := range sheet.UnusedTimes {
		sheet.UnusedTimes[i].try(text, options)
	}
	return sheet, nil
}

func parse(text string, options Options) (_ *Sheet, err error) {
	b := &builder{Options: options, layout: options.Columns.layout(), byID: map[string]int{}, ofKey: map[[2]string]int{}, kinds: map[string]string{}}
	switch start := strings.TrimSpace(text); {
	case start == "":
		err = errors.New("the file is empty")
	case jsonArrayStart.MatchString(start):
		err = errors.New("the file is a JSON array, but JSON Lines has one object on each line; convert it with: jq -c '.[]'")
	case jsonLineStart.MatchString(start[:min(len(start), headerBytes)]) && b.layout.findHeader(text) == nil:
		err = b.readLines(text)
	default:
		err = b.readTable(text)
	}
	if err != nil {
		return nil, err
	}
	return &b.sheet, nil
}

type builder struct {
	Options
	layout        layout
	sheet         Sheet
	notedMidnight bool
	// byID has indexes of sheet.Rows.
	byID  map[string]int
	ofKey map[[2]string]int
	// kinds has the first spelling of each kind, by its lower case.
	kinds map[string]string
}

// note keeps the first few notes: a file can give cause for one on every line.
func (b *builder) note(format string, args ...any) {
	const maxNotes = 20
	if len(b.sheet.Notes) >= maxNotes {
		return
	}
	if note := fmt.Sprintf(format, args...); !slices.Contains(b.sheet.Notes, note) {
		b.sheet.Notes = append(b.sheet.Notes, note)
	}
}

// take adds a line's record, or else the error that reading it gave.
func (b *builder) take(line int, r record, err error) {
	if err == nil {
		b.watchMidnight(line, r)
		err = b.add(line, r)
	}
	if err != nil {
		b.sheet.Problems = append(b.sheet.Problems, Problem{line, strings.TrimPrefix(err.Error(), "unless: ")})
	}
}

func (b *builder) add(line int, r record) error {
	request, err := b.request(r)
	if err != nil {
		return err
	}
	if i, seen := b.byID[request.ID]; seen {
		first := b.sheet.Rows[i]
		if !slices.Equal(first.Payload, request.Payload) {
			return fmt.Errorf("has the key and time of line %d but another payload; two effects at one instant need two keys", first.Line)
		}
		if first.Tenant != request.Tenant || first.Tags != request.Tags {
			return fmt.Errorf("has the key and time of line %d but another tenant or other tags; two effects at one instant need two keys", first.Line)
		}
		b.note("line %d repeats line %d, and counts once", line, first.Line)
		return nil
	}
	timeline := [2]string{request.Kind, request.Key}
	if b.ofKey[timeline]++; b.ofKey[timeline] > maxRowsOfKey {
		return fmt.Errorf("key %q has more than %d rows, which is as many actions as a key can hold", request.Key, maxRowsOfKey)
	}
	if first, seen := b.kinds[strings.ToLower(request.Kind)]; !seen {
		b.kinds[strings.ToLower(request.Kind)] = request.Kind
	} else if first != request.Kind {
		b.note("%q and %q are two kinds: letter case counts", first, request.Kind)
	}
	b.byID[request.ID] = len(b.sheet.Rows)
	b.sheet.Rows = append(b.sheet.Rows, Row{line, request})
	return nil
}

func (b *builder) request(r record) (wire.ScheduleRequest, error) {
	request := wire.ScheduleRequest{Kind: cmp.Or(r.kind, b.Kind), Key: r.key, Mode: action.ModeAdd, Tenant: r.tenant, Payload: r.payload}
	var when rules.When
	var whenText string
	atText, atName := moment.Join(r.at, r.timeOfDay), strings.Join(b.layout.at, " and ")
	switch {
	case request.Key == "":
		return request, fmt.Errorf("%s is missing", b.layout.key)
	case request.Kind == "":
		return request, errors.New("kind is missing; fill it in, or give --kind")
	case atText != "" && r.after != "":
		return request, fmt.Errorf("has both %s and after; keep one", b.layout.at[0])
	case atText != "":
		at, err := b.Times.Parse(atText)
		if err != nil {
			return request, fmt.Errorf("%s %w", atName, err)
		}
		request.At, when, whenText = at, rules.At(at), at.Format(time.RFC3339Nano)
	case r.after != "":
		after, err := r.delay()
		if err != nil {
			return request, fmt.Errorf("after %w", err)
		}
		request.After, when, whenText = new(wire.Duration(after)), rules.After(after), after.String()
	default:
		return request, fmt.Errorf("has no time: fill in %s or after", atName)
	}
	if wire.Depth(request.Payload) > wire.MaxDepth {
		return request, fmt.Errorf("payload is nested more than %d deep", wire.MaxDepth)
	}
	var err error
	if request.Tags, err = tagsOf(r.tags); err != nil {
		return request, err
	}
	request.ID = rowID(b.Label, request.Kind, request.Key, whenText)
	command := rules.Schedule{ID: request.ID, IssuedAt: b.Now, When: when, Tenant: request.Tenant, Tags: request.Tags, Payload: request.Payload}
	return request, rules.Validate(request.Kind, request.Key, command, b.Now)
}

// rowID is stored with actions. If it changes, a file that is imported again is scheduled twice.
func rowID(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return "import-" + strings.ToLower(base32.StdEncoding.EncodeToString(hash.Sum(nil)[:10]))
}
