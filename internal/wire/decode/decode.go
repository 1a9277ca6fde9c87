// Package decode reads the JSON of the HTTP API, in a request or in a row of an outbox, and says why it refuses one.
package decode

import (
	"bytes"
	jsonv1 "encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/internal/input"
)

// encoding/json mends bad text, ignores the case of names and lets the last of two fields win.
// Any of those could send a command to the wrong key, so requests are read by its strict successor.

var (
	strictly = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(valueDecoders))
	// syntaxOnly is for JSON that is passed on as it is, or that has been checked already.
	syntaxOnly = json.JoinOptions(
		jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true),
		json.WithUnmarshalers(nil),
	)
)

// neverEmpty has the optional fields whose empty text must not pass for one that was left out. With no kind
// a command is for every kind, with no id or item it is for the whole key, with no cron rule it runs only once,
// and with no as_of it reaches more than was confirmed.
var neverEmpty = []string{"kind", "id", "item", "cron", "rrule", "as_of"}

// Body fills the struct that request points to, by its json tags.
func Body(body []byte, request any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	// The syntax comes first, as a body that was cut short should not be refused for one of its fields.
	if !jsonv1.Valid(body) {
		return WhyNotJSON(body)
	}
	return Object("body", body, request)
}

// Object reads JSON whose syntax is valid. An error that is about no one field names the object as what.
func Object(what string, object []byte, request any) error {
	if kind := jsontext.Value(object).Kind(); kind != jsontext.KindBeginObject {
		return input.Refuse(what, "must be a JSON object, not %s", kindName(kind))
	}
	if err := json.Unmarshal(object, request, strictly); err != nil {
		return whyRefused(err, what, object, request)
	}
	return checkPresence(object, request)
}

// requestField is a field of a request. It is required unless its tag has omitempty or omitzero.
type requestField struct {
	name     string
	required bool
	index    int
}

// requestFields has the []requestField of each type of request.
var requestFields sync.Map

func fieldsOf(request any) []requestField {
	requestType := reflect.TypeOf(request).Elem()
	if known, ok := requestFields.Load(requestType); ok {
		return known.([]requestField)
	}
	var fields []requestField
	for field := range requestType.Fields() {
		name, _, optional := strings.Cut(field.Tag.Get("json"), ",")
		fields = append(fields, requestField{name: name, required: !optional, index: field.Index[0]})
	}
	requestFields.Store(requestType, fields)
	return fields
}

// presence tells apart the ways to give a field that all leave it with its zero value.
type presence int

const (
	leftOut presence = iota
	givenNull
	givenEmptyText
	givenValue
)

func (p *presence) UnmarshalJSON(value []byte) error {
	switch string(value) {
	case `null`:
		*p = givenNull
	case `""`:
		*p = givenEmptyText
	default:
		*p = givenValue
	}
	return nil
}

// checkPresence refuses a decoded request that lacks a required field, or has an empty one of neverEmpty.
func checkPresence(object []byte, request any) error {
	var given map[string]presence
	if err := json.Unmarshal(object, &given, syntaxOnly); err != nil {
		return err
	}
	values := reflect.ValueOf(request).Elem()
	for _, field := range fieldsOf(request) {
		how := given[field.name]
		// A payload keeps its null, so it is not zero.
		missing := how == leftOut || how == givenNull && values.Field(field.index).IsZero()
		switch {
		case field.required && missing:
			return input.Refuse(field.name, "is missing")
		case !field.required && how == givenEmptyText && slices.Contains(neverEmpty, field.name):
			return input.Refuse(field.name, "must not be empty; leave it out instead")
		}
	}
	return nil
}
