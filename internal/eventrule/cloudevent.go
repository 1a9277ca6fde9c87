package eventrule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/binding/spec"
	"github.com/cloudevents/sdk-go/v2/event"
)

// attributes are those of a CloudEvent, as text, by their names in lower case.
type attributes map[string]string

// readBinary reads a CloudEvent whose attributes are in headers.
func (e *Event) readBinary(body []byte) error {
	given := attributes{"datacontenttype": e.header("content-type")}
	for header, values := range e.Header {
		if name, ok := strings.CutPrefix(strings.ToLower(header), "ce-"); ok && len(values) > 0 {
			given[name] = unescape(values[0])
		}
	}
	e.Data = body
	return e.take(given)
}

// unescape undoes the percent-encoding of a header. Many senders do not encode, so what is not valid stays as it is.
func unescape(value string) string {
	if plain, err := url.PathUnescape(value); err == nil && utf8.ValidString(plain) {
		return plain
	}
	return value
}

// readStructured reads a CloudEvent that is one JSON object.
//
// The SDK checks the attributes, but does not split the object. Its reader refuses data of a type such as
// application/vnd.shop+json and extensions that are large numbers, and so would lose those events.
func (e *Event) readStructured(body []byte) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil {
		e.CloudEvent = true
		return malformed("it is not a JSON object")
	}
	given := attributes{}
	var notText []string
	for name, value := range members {
		var text string
		switch {
		case name == "data" || name == "data_base64":
			continue
		case json.Unmarshal(value, &text) == nil:
		case spec.V1.Attribute(name) != nil:
			notText = append(notText, name)
		default:
			text = string(value)
		}
		given[strings.ToLower(name)] = text
	}
	err := e.take(given)
	switch {
	case len(notText) > 0:
		return malformed("its %s is not a string", slices.Min(notText))
	case err != nil:
		return err
	}
	e.Data, err = dataOf(members, given)
	return err
}

func dataOf(members map[string]json.RawMessage, given attributes) ([]byte, error) {
	data, encoded := members["data"], members["data_base64"]
	if given["datacontentencoding"] == event.Base64 { // As version 0.3 says it.
		data, encoded = nil, data
	}
	var decoded []byte
	var text string
	switch {
	case isSet(data) && isSet(encoded):
		return nil, malformed("it has both data and data_base64")
	case isSet(encoded) && json.Unmarshal(encoded, &decoded) != nil:
		return nil, malformed("its data_base64 is not base64")
	case !isSet(data):
		return withoutBOM(decoded), nil
	case !isJSON(given["datacontenttype"]) && json.Unmarshal(data, &text) == nil:
		return []byte(text), nil
	}
	return data, nil
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

func isJSON(contentType string) bool {
	media := mediaType(contentType)
	return media == "" || strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

// take gives the event its attributes, and has the SDK check them.
func (e *Event) take(given attributes) error {
	e.CloudEvent = true
	e.Type = cmp.Or(given["type"], e.Type)
	e.ID, e.Source, e.Subject = given["id"], given["source"], given["subject"]
	version := spec.VS.Version(given["specversion"])
	if version == nil {
		return malformed("its specversion is missing, or is neither 1.0 nor 0.3")
	}
	context := version.NewContext()
	e.Extensions = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch attribute := version.Attribute(name); {
		case given[name] == "":
		case attribute == nil:
			e.Extensions[name] = given[name]
		case attribute.Set(context, given[name]) != nil:
			return badAttribute(name, given)
		}
	}
	if problems := context.Validate(); len(problems) > 0 {
		return badAttribute(slices.Sorted(maps.Keys(problems))[0], given)
	}
	e.Time = context.GetTime()
	return nil
}

// badAttribute has words of its own, since the SDK's errors quote the value.
func badAttribute(name string, given attributes) error {
	switch {
	case strings.TrimSpace(given[name]) == "":
		return malformed("it has no %s", name)
	case name == "time":
		return malformed("its time is not in the form 2026-12-25T10:15:00Z")
	}
	return malformed("its %s is not valid", name)
}

func malformed(format string, values ...any) error {
	return errors.New("the CloudEvent is malformed: " + fmt.Sprintf(format, values...))
}
