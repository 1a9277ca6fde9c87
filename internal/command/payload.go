package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/input"
)

// IsEncoded reports whether a codec made a stored payload, which is then not JSON.
func IsEncoded(stored []byte) bool { return coding.IsEncoded(stored) }

// EncodePayload hands raw JSON over byte for byte. It refuses a payload that would not arrive as it is.
func EncodePayload[T any](payload T) ([]byte, error) {
	encoded, err := marshal(&payload)
	if err != nil {
		return nil, err
	}
	// Whatever encoding/json loses leaves one of these behind.
	if bytes.Contains(encoded, []byte(`\ufffd`)) || bytes.Contains(encoded, []byte("{}")) {
		if err := (valueCheck{}).check(reflect.ValueOf(&payload)); err != nil {
			return nil, err
		}
	}
	if err := CheckUnicode("payload", encoded); err != nil {
		return nil, err
	}
	return encoded, nil
}

// marshal takes a pointer, so that a marshaller with a pointer receiver is used, as its unmarshaller will be.
func marshal[T any](payload *T) (_ []byte, err error) {
	if raw, ok := any(*payload).(json.RawMessage); ok {
		if len(raw) > 0 && !json.Valid(raw) {
			return nil, input.Refuse("payload", "is not valid JSON")
		}
		return raw, nil
	}
	// ScheduleMany encodes on goroutines of its own, where the caller could not recover.
	defer func() {
		if panicked := recover(); panicked != nil {
			err = input.Refuse("payload", "cannot be written as JSON: its marshaller panicked: %v", panicked)
		}
	}()
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(payload); err != nil {
		return nil, input.Refuse("payload", "cannot be written as JSON: %v", err)
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), nil
}

// DecodePayload reads a stored payload. With none, it leaves the zero value.
func DecodePayload[T any](data []byte, payload *T) error {
	if raw, ok := any(payload).(*json.RawMessage); ok {
		*raw = data
		return nil
	}
	if len(data) == 0 {
		return nil
	}
	if err := DecodeWhole(data, payload); err != nil {
		return fmt.Errorf("decode the payload: %w", err)
	}
	return nil
}
