// Package eventrule turns events into commands. It reads a message as an event, finds the rules that match it, and
// makes their commands safe to repeat. It has no I/O and no clock, so a message always gives the same commands.
package eventrule

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/unless/unless/internal/source"
)

// Event is a CloudEvent or a plain message, as a rule sees it.
type Event struct {
	// CloudEvent is false for a plain message, which has no ID, Source, Time or Extensions.
	CloudEvent bool
	// Type and Subject are the CloudEvent's. For a plain message, both are its NATS subject.
	Type, Subject string
	ID, Source    string
	// Time is the CloudEvent's, or zero.
	Time time.Time
	// StoredAt is when the stream stored the message, or when the server received it.
	StoredAt time.Time
	// Extensions has the CloudEvent's other attributes, by their names in lower case.
	Extensions map[string]string
	// NATSSubject and Header are those of the message that brought the event.
	NATSSubject string
	Header      map[string][]string
	// Data is the CloudEvent's data or the message's body, byte for byte. It may be empty, and need not be JSON.
	Data []byte
}

// Stamp returns the stamp of a command whose rule gives none.
func (e Event) Stamp() time.Time {
	if e.Time.IsZero() {
		return e.StoredAt
	}
	return e.Time
}

var errBatch = errors.New("the message is a batch of CloudEvents; publish each event as a message of its own")

// FromMessage reads a CloudEvent in structured or binary mode, or else a plain message.
//
// It returns an error for a message that claims to be a CloudEvent and is malformed. The event then has
// what could be read of its Type and ID, by which people can find it.
func FromMessage(m source.Message) (Event, error) {
	e := Event{Type: m.Subject, NATSSubject: m.Subject, Header: m.Header, StoredAt: m.StoredAt}
	body := withoutBOM(m.Data)
	var err error
	switch media := mediaType(e.header("content-type")); {
	case IsBatch(media):
		err = errBatch
	case strings.HasPrefix(media, "application/cloudevents"):
		err = e.readStructured(body)
	case e.header("ce-specversion") != "" || e.header("ce-type") != "":
		err = e.readBinary(body)
	case hasSpecVersion(body):
		// Without headers, the NATS binding has only the body to go by.
		err = e.readStructured(body)
	default:
		e.Subject, e.Data = m.Subject, body
	}
	return e, err
}

// IsBatch reports whether a content type is that of a batch of CloudEvents.
func IsBatch(contentType string) bool {
	return mediaType(contentType) == event.ApplicationCloudEventsBatchJSON
}

// hasSpecVersion reports whether a body is a JSON object with a specversion, or the wreck of one.
func hasSpecVersion(body []byte) bool {
	if !bytes.Contains(body, []byte(`"specversion"`)) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return false
	}
	var members map[string]json.RawMessage
	return json.Unmarshal(body, &members) != nil || members["specversion"] != nil
}

// header ignores the case of the name, which NATS keeps as the sender wrote it.
func (e *Event) header(name string) string {
	for given, values := range e.Header {
		if strings.EqualFold(given, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// trace returns the W3C trace context of the event, or else that of its message.
func (e *Event) trace() (parent, state string) {
	if parent := e.Extensions["traceparent"]; parent != "" {
		return parent, e.Extensions["tracestate"]
	}
	return e.header("traceparent"), e.header("tracestate")
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// withoutBOM drops the mark that some writers put before JSON. Other data keeps every byte.
func withoutBOM(data []byte) []byte {
	if rest, marked := bytes.CutPrefix(data, []byte("\uFEFF")); marked && json.Valid(rest) {
		return rest
	}
	return data
}
