package server

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

const structuredType = "application/cloudevents+json"

// postedEvents are the CloudEvents of a request. There is exactly one, unless they came as a batch.
type postedEvents struct {
	events []postedEvent
	batch  bool
}

type postedEvent struct {
	eventrule.Event
	malformed error
}

// saysOneEvent reports whether the header alone shows that a request is no batch.
func saysOneEvent(header http.Header) bool {
	contentType := strings.ToLower(header.Get("Content-Type"))
	binary := header.Get("Ce-Specversion") != "" || header.Get("Ce-Type") != ""
	return !eventrule.IsBatch(contentType) && (binary || strings.HasPrefix(contentType, structuredType))
}

// readPosted goes by the body if the header names no mode, as curl's and the clients' do not.
func readPosted(header http.Header, body []byte, now time.Time) (postedEvents, error) {
	text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if eventrule.IsBatch(header.Get("Content-Type")) || !saysOneEvent(header) && bytes.HasPrefix(text, []byte("[")) {
		events, err := readEventBatch(text, now)
		return postedEvents{events: events, batch: true}, err
	}
	event := readEvent(source.Message{Header: header, Data: body, StoredAt: now})
	if !event.CloudEvent {
		return postedEvents{}, input.Refuse("body", "is not a CloudEvent: send a JSON object with specversion, id, "+
			"source and type, or an array of them, or give those in the headers ce-specversion, ce-id, ce-source and ce-type")
	}
	return postedEvents{events: []postedEvent{event}}, nil
}

func readEventBatch(body []byte, now time.Time) ([]postedEvent, error) {
	if !json.Valid(body) {
		return nil, decode.WhyNotJSON(body)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return nil, input.Refuse("body", "must be a JSON array of CloudEvents, since its content type is that of a batch")
	}
	header := http.Header{"Content-Type": {structuredType}}
	var events []postedEvent
	for decoder.More() {
		if len(events) == wire.MaxBatchItems {
			return nil, newProblem(http.StatusRequestEntityTooLarge, wire.CodeTooLarge,
				"body has too many events: the limit is %d, and nothing was written", wire.MaxBatchItems)
		}
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		// Events with no time are stamped in the order of the batch.
		receivedAt := now.Add(time.Duration(len(events)) * time.Microsecond)
		events = append(events, readEvent(source.Message{Header: header, Data: item, StoredAt: receivedAt}))
	}
	return events, nil
}

func readEvent(m source.Message) postedEvent {
	event, err := eventrule.FromMessage(m)
	// A request's header has the caller's token, which no rule may copy into an action. Its trace is in the context.
	event.Header = nil
	return postedEvent{event, err}
}
