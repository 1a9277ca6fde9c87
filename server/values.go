package server

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

func decodeField(name string, value json.RawMessage, field any) (err error) {
	if payload, ok := field.(*json.RawMessage); ok {
		*payload = value
		return checkPayload(name, value)
	}
	if text, ok := field.(**string); ok {
		// Taken for no key, a null would widen the pause of a series to the whole kind.
		*text = new(string)
		**text, err = decodeText(name, value, "a string")
		return err
	}
	got := typeOf(value)
	if got == "null" {
		return nil
	}
	switch field := field.(type) {
	case *bool:
		if got != "a boolean" {
			return rules.Refuse(name, "must be true or false, not %s", got)
		}
		*field = value[0] == 't'
		return nil
	case **int:
		number, err := strconv.Atoi(string(value))
		if err != nil {
			return rules.Refuse(name, "must be a small whole number, not %.20s", value)
		}
		*field = &number
		return nil
	case *[]json.RawMessage:
		*field, err = decodeItems(name, value)
		return err
	case *[]string:
		*field, err = decodeTexts(name, value)
		return err
	case *action.Tags:
		tags, err := decodeTexts(name, value)
		*field = action.NewTags(tags...)
		return err
	case *wire.Wait:
		if err := field.UnmarshalJSON(value); err != nil {
			return rules.Refuse(name, "%v", err)
		}
		return nil
	}
	return decodeTextField(name, value, field)
}

func decodeTextField(name string, value json.RawMessage, field any) error {
	switch field := field.(type) {
	case *time.Time:
		text, err := decodeText(name, value, `a string such as "2030-01-02T15:04:05Z"`)
		if err != nil {
			return err
		}
		// The zero time would pass for a field that was left out.
		if *field, err = parseTime(name, text); err == nil && field.Unix() < 0 {
			return rules.Refuse(name, "must not be before 1970")
		}
		return err
	case **wire.Duration:
		*field = new(wire.Duration)
		return decodeTextField(name, value, *field)
	case *wire.Duration, *wire.Interval:
		text, err := decodeText(name, value, `a string such as "90s" or "7d"`)
		if err != nil {
			return err
		}
		if err := field.(encoding.TextUnmarshaler).UnmarshalText([]byte(text)); err != nil {
			return rules.Refuse(name, "cannot be read: %v", err)
		}
		return nil
	}
	text, err := decodeText(name, value, "a string")
	if err == nil && (name == "id" || name == "cron") && text == "" {
		// Taken for none, an id would widen a cancel to the whole key, and a rule would make a series run only once.
		return rules.Refuse(name, "must not be empty; leave it out instead")
	}
	reflect.ValueOf(field).Elem().SetString(text)
	return err
}

func decodeText(name string, value json.RawMessage, wanted string) (text string, err error) {
	if got := typeOf(value); got != "a string" {
		return "", rules.Refuse(name, "must be %s, not %s", wanted, got)
	}
	if err := command.CheckUnicode(name, value); err != nil {
		return "", err
	}
	return text, json.Unmarshal(value, &text)
}

func decodeItems(name string, value json.RawMessage) (items []json.RawMessage, err error) {
	if got := typeOf(value); got != "an array" {
		return nil, rules.Refuse(name, "must be an array, not %s", got)
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	for _, err = decoder.Token(); err == nil && decoder.More(); {
		if len(items) == wire.MaxBatchItems {
			return nil, rules.Refuse(name, "has too many entries; the limit is %d", wire.MaxBatchItems)
		}
		items = append(items, nil)
		err = decoder.Decode(&items[len(items)-1])
	}
	return items, err
}

func decodeTexts(name string, value json.RawMessage) ([]string, error) {
	items, err := decodeItems(name, value)
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i], err = decodeText(name, item, "only strings"); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// checkPayload leaves repeated names and numbers to the payload's reader, which gets these very bytes.
func checkPayload(name string, payload []byte) error {
	if err := command.CheckUnicode(name, payload); err != nil {
		return err
	}
	if wire.Depth(payload) > wire.MaxDepth {
		return rules.Refuse(name, "is nested too deep; its depth may be %d", wire.MaxDepth)
	}
	return nil
}

// typeOf names the type of a valid JSON value.
func typeOf(value []byte) string {
	switch bytes.TrimSpace(value)[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "a number"
}

// rfc3339 is stricter than [time.Parse], which takes one-digit hours and offsets of a day.
var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]([01]\d|2[0-3]):[0-5]\d)$`)

func parseTime(name, text string) (time.Time, error) {
	parsed, err := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	if err != nil || !rfc3339.MatchString(text) {
		return time.Time{}, rules.Refuse(name, "must be an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z, not %.48q", text)
	}
	return parsed, nil
}
