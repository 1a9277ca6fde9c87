package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Marshal writes one of this package's types as JSON. Unlike [json.Marshal], it
// keeps payloads byte for byte. [json.Unmarshal] reads them back unchanged.
func Marshal(value any) ([]byte, error) {
	switch v := value.(type) {
	case ScheduleRequest:
		return v.marshal()
	case *ScheduleRequest:
		return v.marshal()
	case UpdateRequest:
		return v.marshal()
	case *UpdateRequest:
		return v.marshal()
	case BatchRequest:
		return v.marshal()
	case *BatchRequest:
		return v.marshal()
	case Pending:
		return v.marshal()
	case ImportRequest:
		return v.marshal()
	case ClaimResult:
		return v.marshal()
	case Timeline:
		return v.marshal()
	case *Timeline:
		return v.marshal()
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func (r ScheduleRequest) marshal() ([]byte, error) {
	type plain ScheduleRequest
	payload, steps := r.Payload, r.Sequence
	r.Payload, r.Sequence = nil, nil
	out, err := marshalWithPayload(plain(r), payload)
	if err != nil || steps == nil {
		return out, err
	}
	return withSequence(out, steps)
}

// hidden is the type of a field that hides the one of its name in an embedded struct. It is never set, so it is left out.
type hidden *struct{}

func (r UpdateRequest) marshal() ([]byte, error) {
	return marshalWithPayload(struct {
		UpdateRequest
		Payload hidden `json:"payload,omitempty"`
	}{UpdateRequest: r}, r.Payload)
}

func (s *Series) marshal() ([]byte, error) {
	if s == nil {
		return []byte("null"), nil
	}
	bare := *s
	bare.Payload = nil
	return marshalWithPayload(bare, s.Payload)
}

func (a Action) marshal() ([]byte, error) {
	payload := a.Payload
	a.Payload = nil
	return marshalWithPayload(a, payload)
}

func (b BatchRequest) marshal() ([]byte, error) {
	out, err := appendList([]byte(`{"items":`), b.Items, ScheduleRequest.marshal)
	return append(out, '}'), err
}

func (t Timeline) marshal() ([]byte, error) {
	// A list with nothing in it is written as [], not as null.
	t.Events = append([]Event{}, t.Events...)
	t.Skips = append([]time.Time{}, t.Skips...)
	rest, err := Marshal(struct {
		Timeline
		Actions hidden `json:"actions,omitempty"`
		Series  hidden `json:"series,omitempty"`
	}{Timeline: t})
	if err != nil {
		return nil, err
	}
	series, err := t.Series.marshal()
	if err != nil {
		return nil, err
	}
	out, err := appendList([]byte(`{"actions":`), t.Actions, Action.marshal)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(out, `,"series":%s,%s`, series, rest[len("{"):]), nil
}

func marshalWithPayload(object any, payload []byte) ([]byte, error) {
	out, err := Marshal(object)
	if err != nil || len(payload) == 0 {
		return out, err
	}
	if !json.Valid(payload) {
		return nil, errors.New("payload is not valid JSON")
	}
	out = append(out[:len(out)-1], `,"payload":`...)
	return append(append(out, payload...), '}'), nil
}

func appendList[T any](out []byte, items []T, marshal func(T) ([]byte, error)) ([]byte, error) {
	out = append(out, '[')
	for i, item := range items {
		encoded, err := marshal(item)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, encoded...)
	}
	return append(out, ']'), nil
}
