package record

import (
	"encoding/hex"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// A record that declares a series with tags, as JSON and as the CBOR of format 3.
const (
	declarationJSON = `{"op":"o","n":1,"at":"2030-01-01T00:00:00Z","events":[{"type":"SeriesDeclared","tags":["a","bc"],` +
		`"recurrence":{"cron":"@daily","every":1,"months":2,"tz":"UTC","from":"2030-01-02T00:00:00Z",` +
		`"until":"2030-01-03T00:00:00Z","catch_up":"all","jitter":3}}],"state":{"kind":"k","key":"y",` +
		`"series":{"id":"s","every":1,"catch_up":"all","tags":["a"]}}}`
	declarationCBOR = "a504616f06010174323033302d30312d30315430303a30303a30305a0281a3096e5365726965734465636c6172656408" +
		"450161026263181ea86463726f6e66406461696c7965657665727901666d6f6e7468730262747a635554436466726f6d" +
		"74323033302d30312d30325430303a30303a30305a65756e74696c74323033302d30312d30335430303a30303a30305a" +
		"6863617463685f757063616c6c666a69747465720303a301616b0261790aa4096173656576657279016863617463685f" +
		"757063616c6c08420161"
)

func TestTagsAndARecurrenceKeepTheirBytes(t *testing.T) {
	var d Document
	if err := json.Unmarshal([]byte(declarationJSON), &d); err != nil {
		t.Fatal(err)
	}
	plain, err := marshal(&d)
	if got := hex.EncodeToString(plain); err != nil || got != declarationCBOR {
		t.Errorf("got %s, %v", got, err)
	}
}

// A change to a public struct must not change what is stored. The public names of states, events and the like are stored.
func TestNoPublicStructIsStored(t *testing.T) {
	var check func(path string, stored reflect.Type)
	check = func(path string, stored reflect.Type) {
		switch stored.Kind() {
		case reflect.Pointer, reflect.Slice:
			check(path, stored.Elem())
		case reflect.Struct:
			if stored.PkgPath() != "time" && !strings.Contains(stored.PkgPath(), "/internal/") {
				t.Errorf("%s is the public type %s", path, stored)
			}
			for field := range stored.Fields() {
				if field.IsExported() {
					check(path+"."+field.Name, field.Type)
				}
			}
		default:
		}
	}
	check("Document", reflect.TypeFor[Document]())
}
