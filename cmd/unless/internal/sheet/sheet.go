// Package sheet reads the files of `unless import`: CSV, .xlsx and JSON Lines, as people save them.
package sheet

import (
	"bytes"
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
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

const (
	maxFileBytes = 256 << 20
	// MaxRowsOfKey is how many unsettled actions a key can hold.
	MaxRowsOfKey = 64
)

// Options says what a file may leave unsaid.
type Options struct {
	// Kind is for the rows that name none.
	Kind    string
	Columns Columns
	Times   moment.Reader
	// Encoding is that of a text file with no byte order mark. It is UTF-8 if it is empty.
	Encoding string
	// Sheet names the sheet of a workbook that has several.
	Sheet string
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
	Notes []string
}

// record is a row whose format is dealt with, but whose values are not checked yet.
type record struct {
	kind, key, at, after string
	// timeOfDay is the second of two columns for at.
	timeOfDay, zone, tenant, tags string
	payload                       json.RawMessage
	// others has the texts of the columns that mean nothing to the import, by their names in lower case.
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
	b := &builder{
		Options: options, layout: options.Columns.layout(),
		byID: map[string]int{}, ofKey: map[[2]string]keyRows{}, kinds: map[string]string{}, zones: map[string]*time.Location{},
	}
	switch {
	case bytes.HasPrefix(data, []byte(zipSignature)):
		err = b.readWorkbook(data)
	case bytes.HasPrefix(data, []byte(compoundSignature)):
		err = errors.New("the file is an .xls workbook, or has a password; save it as .xlsx with none, or as CSV")
	case options.Sheet != "":
		err = errors.New("--sheet is for a workbook, but the file is text")
	default:
		err = b.readText(data)
	}
	if err != nil {
		return nil, err
	}
	return &b.sheet, nil
}

func (b *builder) readText(data []byte) error {
	text, err := decode(data, b.Encoding)
	if err != nil {
		return err
	}
	h := b.layout.findHeader(possibleHeaders(text))
	switch start := strings.TrimSpace(text); {
	case start == "":
		return errors.New("the file is empty")
	case jsonArrayStart.MatchString(start):
		return errors.New("the file is a JSON array, but JSON Lines has one object on each line; convert it with: jq -c '.[]'")
	case h != nil:
		return b.readCSV(text, h)
	case jsonLineStart.MatchString(start[:min(len(start), headerBytes)]):
		return b.readLines(text)
	}
	return b.layout.noHeader(possibleHeaders(text))
}

type builder struct {
	Options
	// layout is what the flags say. A header, or a line of JSON, adds to it.
	layout layout
	sheet  Sheet
	// byID has indexes of sheet.Rows.
	byID  map[string]int
	ofKey map[[2]string]keyRows
	// kinds has the first spelling of each kind, by its lower case.
	kinds map[string]string
	zones map[string]*time.Location
}

// keyRows sums up the rows of one key so far.
type keyRows struct {
	count  int
	tenant string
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
func (b *builder) take(line int, l layout, r record, err error) {
	if err == nil {
		err = b.add(line, l, r)
	}
	if err != nil {
		b.sheet.Problems = append(b.sheet.Problems, Problem{line, strings.TrimPrefix(err.Error(), "unless: ")})
	}
}

func (b *builder) add(line int, l layout, r record) error {
	request, err := b.request(l, r)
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
	if err := b.countRow(request); err != nil {
		return err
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

// countRow refuses a row that its key cannot hold beside the earlier ones.
func (b *builder) countRow(request wire.ScheduleRequest) error {
	name := [2]string{request.Kind, request.Key}
	earlier := b.ofKey[name]
	switch {
	case earlier.count == MaxRowsOfKey:
		return fmt.Errorf("key %q has more than %d rows, which is as many actions as a key can hold", request.Key, MaxRowsOfKey)
	case request.Tenant != "" && earlier.tenant != "" && request.Tenant != earlier.tenant:
		return fmt.Errorf("key %q has a row of tenant %q too, but a key belongs to one tenant; put the tenant in the key",
			request.Key, earlier.tenant)
	}
	b.ofKey[name] = keyRows{count: earlier.count + 1, tenant: cmp.Or(earlier.tenant, request.Tenant)}
	return nil
}

func (b *builder) request(l layout, r record) (wire.ScheduleRequest, error) {
	request := wire.ScheduleRequest{Kind: cmp.Or(r.kind, b.Kind), Key: r.key, Mode: action.ModeAdd, Tenant: r.tenant, Payload: r.payload}
	var when rules.When
	var whenText string
	hasAt := r.at != "" || r.timeOfDay != ""
	switch {
	case request.Key == "":
		return request, fmt.Errorf("%s is missing", l.key)
	case request.Kind == "":
		return request, errors.New("kind is missing; fill it in, or give --kind")
	case hasAt && r.after != "":
		return request, l.blame(l.timeOfDay, fmt.Errorf("has both %s and after; keep one", l.at))
	case hasAt:
		at, err := b.fireTime(l, r)
		if err != nil {
			return request, err
		}
		request.At, when, whenText = at, rules.At(at), at.Format(time.RFC3339Nano)
	case r.after != "":
		after, err := r.delay()
		if err != nil {
			return request, fmt.Errorf("after %w", err)
		}
		request.After, when, whenText = new(wire.Duration(after)), rules.After(after), after.String()
	default:
		return request, fmt.Errorf("has no time: fill in %s or after", l.at)
	}
	if wire.Depth(request.Payload) > wire.MaxDepth {
		return request, fmt.Errorf("payload is nested more than %d deep", wire.MaxDepth)
	}
	var err error
	if request.Tags, err = tagsOf(r.tags); err != nil {
		return request, l.blame(l.tags, err)
	}
	request.ID = rowID(b.Label, request.Kind, request.Key, whenText)
	command := rules.Schedule{
		ID:      request.ID,
		Stamp:   rules.Stamp{IssuedAt: b.Now},
		When:    when,
		Terms:   rules.Terms{Tenant: request.Tenant, Tags: rules.StoredTags(request.Tags)},
		Payload: request.Payload,
	}
	err = rules.Validate(request.Kind, request.Key, command, b.Now)
	if refusal, ok := errors.AsType[*action.InputError](err); ok {
		column := map[string]string{"tenant": l.tenant, "tag": l.tags, "tags": l.tags}[refusal.Field]
		return request, l.blame(column, err)
	}
	return request, err
}

// rowID is stored with actions. If it changes, a file that is imported again is scheduled twice.
func rowID(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return "import-" + strings.ToLower(base32.StdEncoding.EncodeToString(hash.Sum(nil)[:10]))
}
