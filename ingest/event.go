package ingest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventrule"
)

// Event is a CloudEvent or a plain message, as a rule's function gets it. Its maps must not be changed.
type Event[D any] struct {
	// Type and Subject are the CloudEvent's. For a plain message, both are its NATS subject.
	Type, Subject string
	// ID and Source are the CloudEvent's. They are empty for a plain message.
	ID, Source string
	// Time is the CloudEvent's, or else when the stream stored the message or the server received it.
	// It is the command's stamp, unless the function gives [scheduler.IssuedAt].
	Time time.Time
	// Extensions has the CloudEvent's other attributes, by their names in lower case.
	Extensions map[string]string
	// Header has the headers of a message from a stream.
	Header map[string][]string
	// Data is the CloudEvent's data or the message's body, decoded as JSON. Fields that D lacks are left out,
	// and a number in an interface is a [json.Number]. With []byte for D, it is not decoded and need not be JSON.
	// An event with no data is set aside, unless D is []byte, [json.RawMessage] or struct{}.
	Data D
}

func eventOf[D any](e eventrule.Event) (Event[D], error) {
	typed := Event[D]{
		Type: e.Type, Subject: e.Subject, ID: e.ID, Source: e.Source,
		Time: e.Stamp(), Extensions: e.Extensions, Header: e.Header,
	}
	if err := decodeData(e.Data, &typed.Data); err != nil {
		return typed, fmt.Errorf("the event's data cannot be read: %w", err)
	}
	return typed, nil
}

var errNoData = errors.New("there is none")

func decodeData[D any](data []byte, into *D) error {
	switch into := any(into).(type) {
	case *struct{}:
		return nil
	case *[]byte:
		*into = bytes.Clone(data)
		return nil
	case *json.RawMessage:
		if len(data) == 0 || json.Valid(data) {
			*into = bytes.Clone(data)
			return nil
		}
	}
	// Taken for the zero value, it would give a key such as "/", which all such events share.
	if trimmed := bytes.TrimSpace(data); len(trimmed) == 0 || string(trimmed) == "null" {
		return errNoData
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if json.Valid(data) && decoder.Decode(into) == nil {
		return nil
	}
	// The decoder's own error may quote the data.
	if err := command.Decode(data, new(D)); err != nil {
		return err
	}
	return errors.New("it does not decode")
}
