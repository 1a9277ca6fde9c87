package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

func requestOf[T any](t *testing.T, body string) (request T) {
	t.Helper()
	testkit.Check(t, decode.Body([]byte(body), &request))
	return request
}

func TestAPayloadIsReadByteForByte(t *testing.T) {
	for _, payload := range []string{`null`, `""`, `{ "a":1, "a" : {"b":1e999,"b":"\u00e9<"} }`, "[\n-0.0 ]"} {
		body := `{"kind":"k","payload": ` + payload + ` ,"key":"a"}`
		equal(t, "the payload", string(requestOf[wire.UpdateRequest](t, body).Payload), payload)
	}
}

func TestABatchLeavesTheFaultsOfAnItemToThatItem(t *testing.T) {
	items := []string{`{"key":"a","key":"b"}`, "{\"key\":\"\xff\"}", `{"key":"\ud800"}`, `null`, nested(wire.MaxDepth + 1)}
	batch := requestOf[batchRequest](t, `{"items":[`+strings.Join(items, " , ")+`]}`)
	equal(t, "the items", fmt.Sprintf("%q", batch.Items), fmt.Sprintf("%q", items))
}

func TestARefusalNamesTheFieldAndWhatItTakes(t *testing.T) {
	for _, bad := range []struct {
		request      any
		body, detail string
	}{
		{new(wire.UpdateRequest), `{"payload":{"a":1,"a":2},"key":"a","key":"b"}`, "key is given twice"},
		{new(wire.UpdateRequest), `{"payload":1,"payload":2}`, "payload is given twice"},
		{new(wire.UpdateRequest), `{"key":null,"key":"a"}`, "key is given twice"},
		{new(wire.UpdateRequest), "{\"payload\":1,\"key\":\"\xff\"}", "key is not valid UTF-8"},
		{new(wire.UpdateRequest), "{\"key\":\"a\",\"\xff\":1}", "body is not valid UTF-8"},
		{new(wire.UpdateRequest), `{"key":{"a":1}}`, "key must be a string, not an object"},
		{new(wire.UpdateRequest), `{"key":{"a":1,"a":2}}`, "key must not be or hold an object"},
		{new(wire.KeyRequest), `{"a/b~":1}`, `"a/b~" is an unknown field; this route takes kind, key`},
		{new(wire.RepairRequest), `{"":1}`, `"" is an unknown field; this route takes none`},
		{new(wire.ScheduleRequest), `{"issuedat":null}`, `"issuedat" is an unknown field`},
		{new(wire.ScheduleRequest), `{"mode":true}`, "mode must be a string, not a boolean"},
		{new(wire.ScheduleRequest), `{"grace":{}}`, `grace must be a string such as "90s" or "7d", not an object`},
		{new(wire.ScheduleRequest), `{"grace":""}`, "grace cannot be read"},
		{new(wire.ScheduleRequest), `{"at":[]}`, `at must be a string such as "2030-01-02T15:04:05Z", not an array`},
		{new(wire.ScheduleRequest), `{"tags":["a","\ud800"]}`, "tags is not valid Unicode"},
		{new(wire.PreviewRequest), `{"count":1.5}`, "count must be a small whole number, not 1.5"},
		{new(wire.PreviewRequest), `{"count":99999999999999999999}`, "count must be a small whole number, not 9999"},
		{new(wire.CancelAllRequest), `{"wait":5}`, "wait must be true, false or a duration"},
		{new(wire.CancelAllRequest), `{"tag":"a","kind":""}`, "kind must not be empty"},
		{new(wire.EncryptionRequest), `{"required":null}`, "required is missing"},
		{new(wire.LookupRequest), `{"kind":"k","keys":null}`, "keys is missing"},
	} {
		err := decode.Body([]byte(bad.body), bad.request)
		if err == nil || !strings.HasPrefix(problemOf(err).Detail, bad.detail) {
			t.Errorf("%q got %v, want %s", bad.body, err, bad.detail)
		}
	}
}
