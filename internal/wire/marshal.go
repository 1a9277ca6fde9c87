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
	payload := r.Payload
	r.Payload = nil
	return marshalWithPayload(plain(r), payload)
}

func (r UpdateRequest) marshal() ([]byte, error) {
	return marshalWithPayload(ActionRequest{Kind: r.Kind, Key: r.Key, ID: r.ID, Tenant: r.Tenant}, r.Payload)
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
	out, err := appendList([]byte(`{"actions":`), t.Actions, Action.marshal)
	if err != nil {
		return nil, err
	}
	out, err = appendList(append(out, `,"events":`...), t.Events, func(e Event) ([]byte, error) { return Marshal(e) })
	if err != nil {
		return nil, err
	}
	series, err := t.Series.marshal()
	if err != nil {
		return nil, err
	}
	out = append(append(out, `,"series":`...), series...)
	out, err = appendList(append(out, `,"skips":`...), t.Skips, time.Time.MarshalJSON)
	if err == nil && len(t.Records) > 0 {
		out, err = appendList(append(out, `,"records":`...), t.Records, func(r RawRecord) ([]byte, error) { return Marshal(r) })
	}
	out = fmt.Appendf(out, `,"paused":%t`, t.Paused)
	if t.Handled != nil {
		out = fmt.Appendf(out, `,"handled":%t`, *t.Handled)
	}
	return append(out, '}'), err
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
