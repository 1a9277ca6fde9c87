package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

type badBody struct{ route, body, field, cause string }

func badBodies() []badBody {
	with := func(fields string) string { return `{"kind":"k","key":"a",` + fields + `}` }
	return []badBody{
		{"schedule", ``, "kind", "missing"},
		{"schedule", `{"kind":"k",`, "body", "not valid JSON"},
		{"schedule", `kind=k&key=a`, "body", "at byte 1"},
		{"schedule", "\uFEFF{}", "body", "byte order mark"},
		{"schedule", with(`"after":"1h"`) + `{}`, "body", "after top-level value"},
		{"schedule", with(`"after":"1h"`) + `]`, "body", "after top-level value"},
		{"schedule", `[]`, "body", "not an array"},
		{"schedule", `null`, "body", "not null"},
		{"schedule", `{"kind":"k","key":null,"after":"1h"}`, "key", "missing"},
		{"schedule", `{"kind":"k","key":42,"after":"1h"}`, "key", "not a number"},
		{"schedule", `{"kind":"k","Key":"a","after":"1h"}`, "Key", "unknown field"},
		{"schedule", `{"kind":"k.*","key":"a","after":"1h"}`, "kind", "may hold only"},
		{"schedule", `{"kind":"k","key":"` + strings.Repeat("é", 257) + `","after":"1h"}`, "key", "512 bytes"},
		{"schedule", "{\"kind\":\"k\",\"key\":\"\xff\",\"after\":\"1h\"}", "key", "UTF-8"},
		{"schedule", `{"kind":"k","key":"\ud83d","after":"1h"}`, "key", "surrogate"},
		{"schedule", `{"kind":"k","key":"\ude00\ud83d","after":"1h"}`, "key", "surrogate"},
		{"schedule", with(`"after":"1h","k\u0065y":"b"`), "key", "twice"},
		{"schedule", with(`"after":"1h","url":"x"`), "url", "unknown field"},
		{"schedule", with(`"payload":1`), "at", "or after is needed"},
		{"schedule", with(`"after":"1h","at":"2030-01-02T00:00:00Z"`), "at", "only one"},
		{"schedule", with(`"after":3600`), "after", `such as "90s"`},
		{"schedule", with(`"after":"1 day"`), "after", "not a duration"},
		{"schedule", with(`"after":"99999w"`), "after", "too long"},
		{"schedule", with(`"after":"6000w"`), "after", "100 years"},
		{"schedule", with(`"at":"2030-01-02T00:00:00"`), "at", "with a zone"},
		{"schedule", with(`"at":"2030-02-30T00:00:00Z"`), "at", "RFC 3339"},
		{"schedule", with(`"at":"2030-01-02T0:00:00Z"`), "at", "RFC 3339"},
		{"schedule", with(`"after":"1h","issued_at":"0001-01-01T00:00:00Z"`), "issued_at", "1970"},
		{"schedule", with(`"after":"1h","issued_at":"2030-01-01T12:02:00Z"`), "issued_at", "ahead"},
		{"schedule", with(`"after":"1h","tz":"UTC"`), "tz", "only for a window or a series"},
		{"schedule", with(`"after":"1h","until":"2031-01-01T00:00:00Z"`), "until", "only for a series"},
		{"schedule", with(`"after":"1h","catch_up":"all"`), "catch_up", "only for a series"},
		{"schedule", with(`"after":"1h","jitter":"0s"`), "jitter", "only for a series"},
		{"schedule", with(`"after":"1h","cron":""`), "cron", "empty"},
		{"schedule", with(`"cron":"@daily","after":"1h"`), "after", "not for a series"},
		{"schedule", with(`"cron":"@daily","every":"1h"`), "every", "cron"},
		{"schedule", with(`"cron":"0 0 30 2 *"`), "cron", "never"},
		{"schedule", with(`"every":60`), "every", "not a number"},
		{"schedule", with(`"every":"0s"`), "every", "positive"},
		{"schedule", with(`"every":"1.5mo"`), "every", "whole months"},
		{"schedule", with(`"every":"10ms"`), "every", "from 1s"},
		{"schedule", with(`"every":"1h","tz":"Mars/Base"`), "tz", "Mars/Base"},
		{"schedule", with(`"every":"1h","catch_up":"some"`), "catch_up", "latest"},
		{"schedule", with(`"every":"1h","jitter":"-1s"`), "jitter", ""},
		{"schedule", with(`"every":"1h","until":"9999-12-31T23:00:00-05:00"`), "until", ""},
		{"schedule", with(`"every":"1h","id":"x"`), "id", "series"},
		{"schedule", with(`"every":"1h","mode":"add"`), "mode", "series"},
		{"schedule", with(`"after":"1h","max_wait":"1h"`), "max_wait", "debounce"},
		{"schedule", with(`"after":"1h","give_up_after":"-1h"`), "give_up_after", ""},
		{"update", with(`"id":"x"`), "payload", "missing"},
		{"skip", with(`"at":"tomorrow"`), "at", "RFC 3339"},
		{"skip", with(`"issued_at":"2030-01-01T12:02:00Z"`), "issued_at", "ahead"},
		{"retry", with(`"now":"yes"`), "now", "true or false"},
		{"compensate", with(`"now":true`), "now", "unknown field"},
		{"pause", `{"kind":"k","key":""}`, "key", ""},
		{"resume", `{"kind":"k","key":""}`, "key", ""},
		{"resume", `{"kind":"k","key":null}`, "key", "not null"},
		{"preview", `{}`, "every", "cron"},
		{"preview", `{"every":"1h","count":0}`, "count", "1"},
		{"preview", `{"every":"1h","count":1001}`, "count", "1"},
		{"preview", `{"every":"1h","count":"3"}`, "count", "whole number"},
		{"schedule", with(`"after":"1h","mode":"ADD"`), "mode", "debounce, replace, add or keep"},
		{"schedule", with(`"after":"1h","grace":"1m","start_within":"1m"`), "grace", "shorter"},
		{"schedule", with(`"after":"1h","payload":"hi \ud83d"`), "payload", "surrogate"},
		{"update", `{"kind":"k","key":"a","payload":{"\ude00":1}}`, "payload", "surrogate"},
		{"schedule", with(`"after":"1h","payload":` + nested(wire.MaxDepth+1)), "payload", "too deep"},
		{"schedule", with(`"after":"1h","payload":` + nested(100_000)), "body", "too deep"},
		{"schedule", with("\"after\":\"1h\",\"payload\":\"\xc3\""), "payload", "UTF-8"},
		{"schedule", with(`"after":"1h","payload":"` + strings.Repeat("x", 256<<10-1) + `"`), "payload", "256 KiB"},
		{"schedule/batch", `{}`, "items", "missing"},
		{"schedule/batch", `{"items":{}}`, "items", "must be an array"},
		{"schedule/batch", `{"items":[` + strings.Repeat(with(`"after":"1h"`)+",", 1000) + `{}]}`, "items", "1000"},
		{"cancel", with(`"id":""`), "id", "empty"},
		{"cancel", with(`"force":"true"`), "force", "true or false"},
		{"cancel", with(`"id":"x","seal":true`), "seal", "cannot go with an id"},
		{"reschedule", with(`"after":"1h","issued_at":"2030-01-01T12:00:00Z"`), "issued_at", "unknown field"},
		{"erase", with(`"id":"x"`), "id", "unknown field"},
		{"pause", `{"kind":""}`, "kind", "1 to 64"},
		{"cancel?force=true", with(`"id":"x"`), "force", "unknown query parameter"},
	}
}

func TestBadRequestsNameTheirCauseAndChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, bad := range badBodies() {
		r.refused(r.do(http.MethodPost, "/v1/"+bad.route, bad.body), http.StatusBadRequest, bad.field, bad.cause)
	}
	for _, bad := range []struct{ target, field, cause string }{
		{"timeline?key=a", "kind", "1 to 64"},
		{"timeline?kind=k", "key", "1 to 512"},
		{"timeline?kind=k&key=a&key=b", "key", "twice"},
		{"timeline?kind=k&key=%zz", "query", "cannot be read"},
		{"actions?prefix=a", "prefix", "key_prefix"},
		{"actions?key_prefix=%ff", "key_prefix", "UTF-8"},
		{"actions?kind=a'b", "kind", "may hold only"},
		{"actions?state=done", "state", "completed"},
		{"actions?limit=0", "limit", "1 to 1000"},
		{"actions?limit=1001", "limit", "1 to 1000"},
		{"actions?limit=ten", "limit", "whole number"},
		{"actions?due_to=soon", "due_to", "RFC 3339"},
		{"actions?due_to=tomorrow", "tz", "is missing"},
		{"actions?tz=Mars", "tz", "not a known zone"},
		{"errors?due_from=today+25:00&tz=UTC", "due_from", "tomorrow 12:00"},
		{"actions?due_from=2030-01-02T00:00:00Z&due_to=2030-01-01T00:00:00Z", "due_from", "after due_to"},
		{"actions?cursor=AAAAAAAAAAAAAAAAAAAAAAAAAAA", "cursor", "not a next_cursor"},
		{"events?kind=*", "kind", "may hold only"},
		{"events?cursor=17", "cursor", "not the id"},
		{"events?cursor=99--0.0--0", "cursor", "does not have"},
	} {
		r.refused(r.do(http.MethodGet, "/v1/"+bad.target, ""), http.StatusBadRequest, bad.field, bad.cause)
	}
	r.refused(r.do(http.MethodGet, "/v1/nothing", ""), http.StatusNotFound, "", "/openapi.json")
	wrongMethod := r.do(http.MethodGet, "/v1/cancel", "")
	r.refused(wrongMethod, http.StatusMethodNotAllowed, "", "POST")
	equal(t, "Allow", wrongMethod.header.Get("Allow"), "POST")

	equal(t, "events on the key", len(r.timeline("k", "a").Events), 0)
	equal(t, "the server carries on", r.schedule("k", "a", time.Hour, "").State, action.StateWaiting)
}

// begin sends a request's header and a part of its body, and returns the reader of its answer.
func (r *rig) begin(path, headers, part string) func() answer {
	conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(r.url, "http://")))(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	testkit.Check(r.t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	testkit.Must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", path, headers, part))(r.t)
	return func() answer {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		testkit.Check(r.t, err)
		defer response.Body.Close()
		return answer{status: response.StatusCode, header: response.Header, body: testkit.Must(io.ReadAll(response.Body))(r.t)}
	}
}

func withBodyTimeout(timeout time.Duration) mounting {
	return func(s *Server) http.Handler {
		s.bodyTimeout = timeout
		return s
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, withBodyTimeout(time.Hour))
	length := func(n int) string { return fmt.Sprint("Content-Length: ", n) }
	r.refused(r.begin("/v1/schedule", length(wire.MaxBodyBytes+1), "")(), http.StatusRequestEntityTooLarge, "", "too large")
	r.refused(r.begin("/v1/schedule/batch", length(wire.MaxBatchBytes+1), "")(), http.StatusRequestEntityTooLarge, "", "16777216")
	endless := fmt.Sprintf("%x\r\n%s\r\n", wire.MaxBodyBytes+1, strings.Repeat(" ", wire.MaxBodyBytes+1))
	r.refused(r.begin("/v1/cancel", "Transfer-Encoding: chunked", endless)(), http.StatusRequestEntityTooLarge, "", "too large")
	r.refused(r.begin("/v1/cancel", length(10)+"\r\nOrigin: null", "{")(), http.StatusForbidden, "", "Origin")

	padded := `{"items":[]}` + strings.Repeat(" ", 2*wire.MaxBodyBytes)
	equal(t, "a batch beyond the limit of other bodies", r.do(http.MethodPost, "/v1/schedule/batch", padded).status, http.StatusOK)
}

func TestSlowBodiesAreCutOffAndFreeTheirPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, withBodyTimeout(10*time.Millisecond))
	r.refused(r.begin("/v1/schedule", "Content-Length: 100", "{")(), http.StatusRequestTimeout, "", "too slowly")
	for range maxBatches + 1 {
		r.refused(r.begin("/v1/schedule/batch", "Content-Length: 100", "{")(), http.StatusRequestTimeout, "", "too slowly")
	}
}

// What is accepted must be what the standard decoder reads, and must survive being written again.
func FuzzDecodeBody(f *testing.F) {
	for _, bad := range badBodies() {
		if len(bad.body) < 1000 {
			f.Add([]byte(bad.body))
		}
	}
	f.Add([]byte(`{"kind":"k","key":"\\ud800\ud83d\ude00","after":"1d","grace":null,"mode":"add","payload": { "a" : ["\\"] } }`))
	f.Add([]byte(`{"kind":"k","key":"a","issued_at":"2030-01-01T00:00:00.5+01:00","force":true,"seal":false,"reason":"\n"}`))
	f.Add([]byte(`{"items":[{"kind":"k"}, 1]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		checkDecoding[wire.ScheduleRequest](t, body)
		checkDecoding[wire.CancelRequest](t, body)
		checkDecoding[wire.UpdateRequest](t, body)
		checkDecoding[wire.KindRequest](t, body)
		checkDecoding[batchRequest](t, body)
	})
}

func checkDecoding[T any](t *testing.T, body []byte) {
	var got, standard T
	if err := decode.Body(body, &got); err != nil {
		if _, named := errors.AsType[*wire.Problem](err); !named && problemOf(err).Field == "" {
			t.Fatalf("%q got an error without a field: %v", body, err)
		}
		return
	}
	if _, batch := any(got).(batchRequest); !batch && !utf8.Valid(body) {
		t.Fatalf("%q was accepted", body)
	}
	// The standard decoder takes no lower case in a time.
	if err := json.Unmarshal(body, &standard); err != nil {
		if _, ok := errors.AsType[*time.ParseError](err); !ok {
			t.Fatalf("%q was accepted, though %v", body, err)
		}
		return
	}
	written, want := testkit.Must(wire.Marshal(got))(t), testkit.Must(wire.Marshal(standard))(t)
	if !bytes.Equal(written, want) {
		t.Fatalf("%q was read as %s, want %s", body, written, want)
	}
}

func FuzzLoneSurrogates(f *testing.F) {
	f.Add(uint16(0xd83d), uint16(0xde00), uint16('a'))
	f.Add(uint16(0xd83d), uint16(0xd83d), uint16(0xde00))
	f.Add(uint16('\\'), uint16(0xfffd), uint16(0xdc00))
	f.Fuzz(func(t *testing.T, a, b, c uint16) {
		units := []uint16{a, b, c}
		lone := !reflect.DeepEqual(utf16.Encode(utf16.Decode(units)), units)
		text := fmt.Appendf(nil, `"\\ud800\u%04x\u%04X\u%04x"`, a, b, c)
		equal(t, "a lone surrogate", command.CheckUnicode("text", text) != nil, lone)
		testkit.Check(t, command.CheckUnicode("text", command.MendUnicode(text)))
	})
}

func FuzzEventID(f *testing.F) {
	f.Add("0--0.12-aZ9-3")
	f.Add("9999999999999999999--0.0--1")
	f.Fuzz(func(t *testing.T, id string) {
		parsed, err := parsePlaces("cursor", id, 2)
		if err != nil {
			return
		}
		if again, err := parsePlaces("cursor", parsed.String(), 2); err != nil || !reflect.DeepEqual(again, parsed) {
			t.Fatalf("%q came back as %v, %v", id, again, err)
		}
		for _, at := range parsed {
			if at.resume().Seq > at.Seq {
				t.Fatalf("%q resumes beyond itself", id)
			}
		}
	})
}
