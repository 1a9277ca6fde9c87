package command

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

type quoting struct{}

func (*quoting) UnmarshalJSON(data []byte) error { return fmt.Errorf("bad value %s", data) }

type panicking struct{}

func (*panicking) UnmarshalJSON(data []byte) error { panic(string(data)) }

type person struct {
	Born time.Time `json:"born"`
}

type form struct {
	person
	Age      int8                `json:"age"`
	Quoted   int                 `json:"quoted,string"`
	Children []*person           `json:"children"`
	ByName   map[string]person   `json:"by_name"`
	ByNumber map[int]string      `json:"by_number"`
	ByHost   map[netip.Addr]bool `json:"by_host"`
	Custom   quoting
	Panics   panicking
}

func TestADecodeErrorNamesTheFieldAndQuotesNothing(t *testing.T) {
	for data, want := range map[string]string{
		`{"age":1,"BORN":"secret"}`:           "field born is a JSON string that does not decode as time.Time",
		`{"age":1987}`:                        "field age is a JSON number that does not decode as int8",
		`{"quoted":"secret"}`:                 "field quoted is a JSON string that does not decode as int",
		`{"children":[{},{"born":"secret"}]}`: "field children[1].born is a JSON string that does not decode as time.Time",
		`{"by_name":{"secret":{"born":1}}}`:   "field by_name[*].born is a JSON number that does not decode as time.Time",
		`{"by_number":{"secret":""}}`:         "a key of field by_number is a JSON string that does not decode as int",
		`{"by_host":{"secret":true}}`:         "a key of field by_host is a JSON string that does not decode as netip.Addr",
		`{"custom":{"secret":1}}`:             "field Custom is a JSON object that does not decode as command.quoting",
		`{"panics":"secret"}`:                 "field Panics is a JSON string that does not decode as command.panicking: its unmarshaller panicked",
		` ["secret"]`:                         "it is a JSON array that does not decode as command.form",
		`{"age":secret}`:                      "it is not valid JSON, at byte 8",
		` `:                                   "it is not valid JSON, at byte 1",
	} {
		if got := fmt.Sprint(DecodePayload([]byte(data), new(form))); got != "decode the payload: "+want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}
