package sqltx

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

// envelopeFields names the fields of [envelope].
var envelopeFields = []string{
	"operation", "traceparent", "tracestate", "baggage", "keep_baggage", "reason_encoded", "zone_of_at",
	"step_payloads", "kind_give_up",
}

// commandParts is a row's command, taken apart into its envelope and the fields of its route's body.
type commandParts struct {
	envelope
	fields []field
}

// field is a member of a JSON object. Its text is as it was written, so that the route's decoder sees every fault.
type field struct {
	name string
	text []byte
}

func split(column []byte) (parts commandParts, err error) {
	fields, err := fieldsOf(column)
	if err != nil {
		return parts, err
	}
	var extras []field
	for _, f := range fields {
		if slices.Contains(envelopeFields, f.name) {
			extras = append(extras, f)
		} else {
			parts.fields = append(parts.fields, f)
		}
	}
	err = decode.Object("command", objectOf(extras), &parts.envelope)
	return parts, err
}

func fieldsOf(column []byte) (fields []field, err error) {
	if len(column) > wire.MaxBodyBytes {
		return nil, input.Refuse("command", "is too large: the limit is %d bytes", wire.MaxBodyBytes)
	}
	if err := json.Unmarshal(column, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the command does not decode: %w", err)
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(column), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if first, err := d.ReadToken(); err != nil || first.Kind() != jsontext.KindBeginObject {
		return nil, input.Refuse("command", "must be a JSON object")
	}
	for d.PeekKind() != jsontext.KindEndObject {
		begin := d.InputOffset()
		token, err := d.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		if err := d.SkipValue(); err != nil {
			return nil, err
		}
		fields = append(fields, field{name: name, text: bytes.TrimLeft(column[begin:d.InputOffset()], ", \t\r\n")})
	}
	return fields, nil
}

func (p commandParts) has(name string) bool {
	return slices.ContainsFunc(p.fields, func(f field) bool { return f.name == name })
}

// body returns the body of the route. A kind or a key that is left to its column is empty there.
func (p commandParts) body() []byte {
	fields := slices.Clone(p.fields)
	for _, name := range []string{"kind", "key"} {
		if !p.Operation.SelectsMany() && !p.has(name) {
			fields = append(fields, field{name: name, text: fmt.Appendf(nil, `%q:""`, name)})
		}
	}
	return objectOf(fields)
}

func objectOf(fields []field) []byte {
	texts := make([][]byte, len(fields))
	for i, f := range fields {
		texts[i] = f.text
	}
	return slices.Concat([]byte("{"), bytes.Join(texts, []byte(",")), []byte("}"))
}
