package ruletest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/wire"
)

const (
	maxFileBytes = 64 << 20
	whiteSpace   = " \t\r\n"
	plainExample = `{"subject": "order.placed", "data": {"order": 42}}`
)

// lineEnds also drops the marks that joining files leaves at the start of lines.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

// plainFields are those of a sample that is no CloudEvent.
var plainFields = []string{"subject", "data", "headers", "time"}

// sample is a message, with the line of the file on which it begins.
type sample struct {
	line    int
	message source.Message
}

// readSamples reads JSON values that follow each other, each of which is an event or a list of events.
// A message that gives no time counts as stored now.
func readSamples(from io.Reader, now time.Time) ([]sample, error) {
	text, err := readText(from)
	if err != nil {
		return nil, err
	}
	p := &parser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1, now: now}
	for !p.atEnd() {
		if err := p.readValue(); err != nil {
			return nil, fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if len(p.samples) == 0 {
		return nil, errors.New("the file has no events")
	}
	return p.samples, nil
}

func readText(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB", maxFileBytes>>20)
	}
	// Windows editors write a byte order mark, and some write UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not text in UTF-8; save it in that encoding")
	}
	return []byte(lineEnds.Replace(string(text))), nil
}

type parser struct {
	text    []byte
	decoder *json.Decoder
	// line is that of the offset counted.
	line, counted int
	now           time.Time
	samples       []sample
}

// rest returns what the decoder has not taken.
func (p *parser) rest() []byte { return p.text[p.decoder.InputOffset():] }

func (p *parser) atEnd() bool { return len(bytes.TrimLeft(p.rest(), whiteSpace)) == 0 }

// next moves the line on to the next value, and returns the text from there.
func (p *parser) next() []byte {
	rest := bytes.TrimLeft(p.rest(), whiteSpace+",")
	offset := len(p.text) - len(rest)
	p.line += bytes.Count(p.text[p.counted:offset], []byte("\n"))
	p.counted = offset
	return rest
}

func (p *parser) readValue() error {
	if !bytes.HasPrefix(p.next(), []byte("[")) {
		return p.readEvent()
	}
	if _, err := p.decoder.Token(); err != nil {
		return notJSON(err)
	}
	for p.decoder.More() {
		if err := p.readEvent(); err != nil {
			return err
		}
	}
	p.next()
	_, err := p.decoder.Token()
	return notJSON(err)
}

func (p *parser) readEvent() error {
	p.next()
	var raw json.RawMessage
	if err := p.decoder.Decode(&raw); err != nil {
		return notJSON(err)
	}
	message, err := messageOf(raw, p.now)
	p.samples = append(p.samples, sample{p.line, message})
	return err
}

func notJSON(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is cut short")
	}
	return fmt.Errorf("the event is not valid JSON: %w", err)
}

// messageOf leaves a CloudEvent to the code that reads those of a stream, so that its faults are found as they are there.
func messageOf(raw json.RawMessage, now time.Time) (source.Message, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		return source.Message{}, fmt.Errorf("an event must be a JSON object, such as %s", plainExample)
	}
	if fields["specversion"] != nil {
		return source.Message{Data: raw, StoredAt: now}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(plainFields, name) {
			return source.Message{}, fmt.Errorf(`a CloudEvent needs "specversion", and a plain message has no %.40q; `+
				"its fields are %s", name, strings.Join(plainFields, ", "))
		}
	}
	return plainMessage(fields, now)
}

func plainMessage(fields map[string]json.RawMessage, now time.Time) (source.Message, error) {
	m := source.Message{Data: fields["data"], StoredAt: now, Header: map[string][]string{}}
	if json.Unmarshal(fields["subject"], &m.Subject) != nil || m.Subject == "" {
		return m, fmt.Errorf("a plain message needs a subject, as in %s", plainExample)
	}
	// A text is the body itself, which need not be JSON.
	var body string
	if json.Unmarshal(m.Data, &body) == nil {
		m.Data = []byte(body)
	}
	var headers map[string]string
	if given := fields["headers"]; given != nil && json.Unmarshal(given, &headers) != nil {
		return m, errors.New(`headers must be an object of texts, such as {"Region": "eu"}`)
	}
	for name, value := range headers {
		m.Header[name] = []string{value}
	}
	if fields["time"] == nil {
		return m, nil
	}
	var text string
	if json.Unmarshal(fields["time"], &text) != nil {
		text = string(fields["time"])
	}
	var err error
	if m.StoredAt, err = wire.ParseTime("time", text); err != nil {
		return m, errors.New(causeText(err))
	}
	return m, nil
}
