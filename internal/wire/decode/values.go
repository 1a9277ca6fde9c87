package decode

import (
	jsonv1 "encoding/json"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// valueDecoders reads the types for which the API's rules are not the library's.
var valueDecoders = json.JoinUnmarshalers(
	json.UnmarshalFromFunc(decodePayload),
	json.UnmarshalFromFunc(decodeOptionalText),
	json.UnmarshalFromFunc(decodeTime),
	json.UnmarshalFromFunc(decodeItems),
	json.UnmarshalFromFunc(decodeTexts),
	json.UnmarshalFromFunc(decodeTags),
	json.UnmarshalFromFunc(decodeSteps),
	json.UnmarshalFromFunc(decodeFilter),
	json.UnmarshalFromFunc(decodeActionRefs),
)

// decodePayload leaves repeated names and numbers to the payload's reader, which gets these very bytes.
func decodePayload(d *jsontext.Decoder, payload *jsonv1.RawMessage) (err error) {
	field := fieldAt(d.StackPointer())
	if *payload, err = readRaw(d); err != nil {
		return err
	}
	if err := command.CheckUnicode(field, *payload); err != nil {
		return err
	}
	if wire.Depth(*payload) > wire.MaxDepth {
		return input.Refuse(field, "is nested too deep; its depth may be %d", wire.MaxDepth)
	}
	return nil
}

// decodeOptionalText refuses null for a key. Taken for no key, that would widen the pause of a series to the whole kind.
func decodeOptionalText(d *jsontext.Decoder, optional **string) error {
	if d.PeekKind() == jsontext.KindNull && d.StackPointer().LastToken() != "key" {
		return d.SkipValue()
	}
	text, err := readText(d, "a string")
	*optional = &text
	return err
}

func decodeTime(d *jsontext.Decoder, at *time.Time) error {
	if d.PeekKind() == jsontext.KindNull {
		return d.SkipValue()
	}
	field := fieldAt(d.StackPointer())
	text, err := readText(d, `a string such as "2030-01-02T15:04:05Z"`)
	if err != nil {
		return err
	}
	if *at, err = wire.ParseTime(field, text); err != nil {
		return err
	}
	// The zero time would pass for a field that was left out.
	if at.Unix() < 0 {
		return input.Refuse(field, "must not be before 1970")
	}
	return nil
}

// decodeItems checks only the syntax of a batch's items, so that each can fail on its own.
func decodeItems(d *jsontext.Decoder, items *[]jsonv1.RawMessage) (err error) {
	*items, err = readList(d, readRaw)
	return err
}

func decodeTexts(d *jsontext.Decoder, texts *[]string) (err error) {
	*texts, err = readList(d, func(d *jsontext.Decoder) (string, error) { return readText(d, "only strings") })
	return err
}

func decodeTags(d *jsontext.Decoder, tags *action.Tags) error {
	var texts []string
	err := decodeTexts(d, &texts)
	*tags = action.NewTags(texts...)
	return err
}

func readRaw(d *jsontext.Decoder) (raw jsonv1.RawMessage, err error) {
	err = json.UnmarshalDecode(d, &raw, syntaxOnly)
	return raw, err
}

// readText refuses every other kind of value, null too, and says what was wanted.
func readText(d *jsontext.Decoder, wanted string) (string, error) {
	token, err := d.ReadToken()
	if err != nil {
		return "", err
	}
	if kind := token.Kind(); kind != jsontext.KindString {
		return "", input.Refuse(fieldAt(d.StackPointer()), "must be %s, not %s", wanted, kindName(kind))
	}
	return token.String(), nil
}

// readList returns nil for null. It stops at the limit, as tiny entries take far more memory than their text.
func readList[T any](d *jsontext.Decoder, readEntry func(*jsontext.Decoder) (T, error)) ([]T, error) {
	field := fieldAt(d.StackPointer())
	first, err := d.ReadToken()
	switch {
	case err != nil || first.Kind() == jsontext.KindNull:
		return nil, err
	case first.Kind() != jsontext.KindBeginArray:
		return nil, input.Refuse(field, "must be an array, not %s", kindName(first.Kind()))
	}
	list := []T{}
	for d.PeekKind() != jsontext.KindEndArray {
		if len(list) == wire.MaxBatchItems {
			return nil, input.Refuse(field, "has too many entries; the limit is %d", wire.MaxBatchItems)
		}
		entry, err := readEntry(d)
		if err != nil {
			return nil, err
		}
		list = append(list, entry)
	}
	_, err = d.ReadToken()
	return list, err
}
