package record

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// fill sets every stored field at random, so that one which the codec has missed shows.
func fill(t testing.TB, r *rand.Rand, v reflect.Value) {
	if v.CanSet() && r.IntN(4) == 0 {
		return
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<33), r.Int64N(1e9)*r.Int64N(2)).UTC()))
	case v.Type() == tagsType:
		var tags []string
		fill(t, r, reflect.ValueOf(&tags).Elem())
		v.Set(reflect.ValueOf(action.NewTags(tags...)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(t, r, v.Field(i))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, r, v.Elem())
	case v.Kind() == reflect.Slice:
		n := 1 + r.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(t, r, v.Index(i))
		}
	case v.Kind() == reflect.String:
		texts := []string{"plain", "<a&b>", `"`, `\`, `\"}]`, "line\nfeed\x00\x7f", "é\u2028😀", `","id":"`}
		v.SetString(texts[r.IntN(len(texts))])
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(r.Int64() >> r.IntN(63))
	case v.CanUint():
		v.SetUint(uint64(r.Int64() >> r.IntN(63)))
	default:
		t.Fatalf("the codec has no way to store a %s", v.Type())
	}
}

func randomDocument(t testing.TB, seed uint64) (doc Document) {
	fill(t, rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&doc).Elem())
	for i := range doc.Events {
		doc.Events[i].At = time.Time{}
	}
	for _, past := range doc.Past {
		if past.Event != nil {
			past.Event.At = time.Time{}
		}
	}
	return doc
}

func TestTheCodecAgreesWithTheJSONTags(t *testing.T) {
	for seed := range uint64(500) {
		doc := randomDocument(t, seed)
		var want bytes.Buffer
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(doc); err != nil {
			t.Fatal(err)
		}
		if got := doc.write(nil); !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("seed %d wrote\n%s, want\n%s", seed, got, &want)
		}
		var back Document
		c := codec{text: bytes.TrimSpace(want.Bytes())}
		if c.read(reflect.ValueOf(&back).Elem(), documentFields); c.gaveUp || len(c.text) > 0 || !reflect.DeepEqual(back, doc) {
			t.Fatalf("seed %d read\n%+v from\n%s", seed, back, &want)
		}
	}
}

func FuzzReadingAgreesWithEncodingJSON(f *testing.F) {
	for seed := range uint64(8) {
		doc := randomDocument(f, seed)
		line := bytes.TrimSpace(doc.write(nil))
		f.Add(line)
		f.Add(line[:len(line)/2])
		f.Add(bytes.ReplaceAll(line, []byte(`,"n":`), []byte(`, "added":[1], "n":`)))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var got, want Document
		gotErr, wantErr := got.read(line), unmarshalStrictly(line, &want)
		for i := range want.Events {
			want.Events[i].At = want.At
		}
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v, %v; want %+v, %v", got, gotErr, want, wantErr)
		}
	})
}

// BenchmarkCodec shows what the codec saves over encoding/json, on the record of a schedule.
func BenchmarkCodec(b *testing.B) {
	now := time.Date(2030, time.January, 1, 0, 0, 0, 1000, time.UTC)
	schedule := rules.Schedule{ID: "an-id", IssuedAt: now, When: rules.After(time.Hour)}
	decision, err := rules.Decide(rules.Timeline{Kind: "timeout", Key: "order-1"}, schedule, now, time.Hour)
	if err != nil {
		b.Fatal(err)
	}
	doc := Document{Format: 1, Metadata: Metadata{Op: "op", Number: 1}, At: now, Events: decision.Events, State: decision.Timeline}
	line := bytes.TrimSpace(doc.write(nil))
	run := func(name string, do func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := do(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("write/codec", func() error { doc.write(nil); return nil })
	run("write/json", func() error { _, err := json.Marshal(&doc); return err })
	run("read/codec", func() error { return new(Document).read(line) })
	run("read/json", func() error { return unmarshalStrictly(line, new(Document)) })
}
