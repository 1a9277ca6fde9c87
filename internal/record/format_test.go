package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func pick[T any](r *rand.Rand, choices []T) reflect.Value {
	return reflect.ValueOf(choices[r.IntN(len(choices))])
}

// fill sets every stored field at random, so that one which is lost, or shares its number with another, shows.
func fill(t testing.TB, r *rand.Rand, v reflect.Value) {
	switch v.Interface().(type) {
	case action.State:
		v.Set(pick(r, knownStates))
		return
	case action.EventType:
		v.Set(pick(r, knownEventTypes))
		return
	case action.Mode:
		v.Set(pick(r, knownModes))
		return
	}
	isPlainStruct := v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]() && v.Type() != reflect.TypeFor[rules.Tags]()
	switch {
	case isPlainStruct:
		for i := range v.NumField() {
			fill(t, r, v.Field(i))
		}
	case r.IntN(4) == 0:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<37), r.Int64N(1e9)*r.Int64N(2)).UTC()))
	case v.Type() == reflect.TypeFor[rules.Tags]():
		var tags []string
		fill(t, r, reflect.ValueOf(&tags).Elem())
		v.Set(reflect.ValueOf(rules.NewTags(tags...)))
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
		v.Set(pick(r, []string{"plain", "<a&b>", `\"}]`, "line\nfeed\x00\x7f", "é\u2028😀", "\xff"}).Convert(v.Type()))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(r.Int64() >> r.IntN(63))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	default:
		t.Fatalf("a record has no way to store a %s", v.Type())
	}
}

func randomDocument(t testing.TB, seed uint64) (d Document) {
	fill(t, rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&d).Elem())
	for i := range d.Events {
		d.Events[i].At = d.At
	}
	for _, past := range d.Past {
		if past.Event != nil {
			past.Event.At = time.Time{}
		}
	}
	return d
}

func encode(t testing.TB, d Document, data []byte) []byte {
	t.Helper()
	body, err := Encode(d, data)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestEveryFieldAndThePayloadComeBackExactly(t *testing.T) {
	payload := []byte("\x00 {\"a\" : 1e2}\n\xff")
	for seed := range uint64(500) {
		want := randomDocument(t, seed)
		got, data, err := Decode(encode(t, want, payload))
		if err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(data, payload) {
			t.Fatalf("seed %d gave %v, %q and\n%+v, want\n%+v", seed, err, data, got, want)
		}
	}
}

func TestARecordThatIsCutShortIsDamaged(t *testing.T) {
	body := encode(t, randomDocument(t, 1), nil)
	for length := range body {
		if _, _, err := Decode(body[:length]); !errors.Is(err, ErrDamaged) {
			t.Fatalf("its first %d bytes gave %v", length, err)
		}
	}
}

func framed(compressed []byte) []byte {
	return append(binary.AppendUvarint([]byte{Format}, uint64(len(compressed))), compressed...)
}

func TestADamagedRecordCannotMakeTheReaderAllocateWithoutBound(t *testing.T) {
	const eventsKey = 0x02
	longList := func(n uint32) []byte {
		head := binary.BigEndian.AppendUint32([]byte{0xa1, eventsKey, 0x9a}, n)
		return append(head, bytes.Repeat([]byte{0xa0}, int(min(n, 1<<20)))...)
	}
	for name, body := range map[string][]byte{
		"a length beyond the body":       binary.AppendUvarint([]byte{Format}, 1<<60),
		"a claim of 4 GB":                framed(binary.AppendUvarint(nil, 1<<32-1)),
		"100 MB of zeros":                framed(s2.Encode(nil, make([]byte, 100<<20))),
		"a million empty events":         framed(s2.Encode(nil, longList(1<<20))),
		"a claim of four billion events": framed(s2.Encode(nil, longList(1<<32-1))),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := Decode(body)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrDamaged) || allocated > 2*maxDocumentBytes {
			t.Errorf("%s gave %v, and took %d bytes", name, err, allocated)
		}
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	unknownState := randomDocument(t, 1)
	for seed := uint64(2); len(unknownState.State.Entries) == 0; seed++ {
		unknownState = randomDocument(t, seed)
	}
	unknownState.State.Entries[0].State = "pondering"
	for name, c := range map[string]struct {
		body []byte
		want error
	}{
		"a later format":       {[]byte{Format + 1}, ErrNewerFormat},
		"an unknown field":     {framed(s2.Encode(nil, []byte{0xa1, 0x18, 99, 0x01})), ErrDamaged},
		"an unknown state":     {encode(t, unknownState, nil), ErrDamaged},
		"an unknown old field": {[]byte(`{"v":2,"colour":1}`), ErrDamaged},
		"old with no format":   {[]byte(`{"op":"a"}`), ErrDamaged},
	} {
		if _, _, err := Decode(c.body); !errors.Is(err, c.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestARecordOfFormat1GetsTodaysForm(t *testing.T) {
	d, data, err := Decode([]byte(`{"v":1,"op":"a","n":2,"sweeps":true,"at":"2030-01-01T00:00:00.000001Z",` +
		`"events":[{"type":"TaskRescheduled","action_id":"x"}],` +
		`"state":{"kind":"k","key":"b","actions":[{"id":"x","state":"waiting","grace":5,"unstamped":true,"payload_seq":7}]}}` + "\ndata"))
	if err != nil {
		t.Fatal(err)
	}
	e := d.State.Entries[0]
	if !d.CutPast || e.Origin != 7 || e.Grace != 5 || !e.Unstamped || !d.Events[0].At.Equal(d.At) || string(data) != "data" {
		t.Errorf("it is %+v with %q", d, data)
	}
}

func FuzzWhatIsReadIsWrittenAndReadAgainUnchanged(f *testing.F) {
	for seed := range uint64(8) {
		d := randomDocument(f, seed)
		plain, err := marshal(&d)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(plain)
		f.Add(encode(f, d, []byte("data")))
	}
	f.Add([]byte(`{"v":1,"op":"a","state":{"actions":[{"state":"waiting"}]}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		// Few changes to compressed bytes get past s2, so the input is also tried as the document within.
		for _, body := range [][]byte{input, framed(s2.Encode(nil, input))} {
			first, data, err := Decode(body)
			if err != nil {
				continue
			}
			written, err := Encode(first, data)
			if err != nil {
				continue // It has a time that no command could give.
			}
			second, data, err := Decode(written)
			if err != nil || !slices.Equal(encode(t, second, data), written) {
				t.Fatalf("%+v came back as %+v, %v", first, second, err)
			}
		}
	})
}
