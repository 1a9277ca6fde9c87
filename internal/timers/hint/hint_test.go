package hint_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/timers/hint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var samples = []hint.Hint{
	{Shard: 63, Name: "expire.0a1b", Seq: math.MaxUint64, At: math.MaxInt64, Upkeep: true},
	{Name: "mail.ff", Seq: 1, At: 1},
}

func TestHintsComeBackAsTheyWerePacked(t *testing.T) {
	got, err := hint.Decode(hint.Encode(samples), 64)
	if err != nil || !slices.Equal(got, samples) || got[0].Kind() != "expire" {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestAPriorityTravelsInHintsAndTheHeader(t *testing.T) {
	mixed := append([]hint.Hint{{Priority: action.PriorityHigh, Tenant: 7}, {Priority: action.PriorityLow}}, samples...)
	packed := hint.Encode(mixed)
	if got, err := hint.Decode(packed, 64); err != nil || !slices.Equal(got, mixed) {
		t.Errorf("got %v, %v", got, err)
	}
	cut := packed[:len(packed)-1]
	for _, damaged := range [][]byte{cut, append(slices.Clone(cut), 3)} {
		if got, err := hint.Decode(damaged, 64); !errors.Is(err, hint.ErrUnreadable) {
			t.Errorf("%x gave %v, %v", damaged, got, err)
		}
	}
	for header, wakes := range map[string]hint.Wakes{
		"1,0,":        {Run: 1},
		"1,0,,0,high": {Run: 1, Priority: action.PriorityHigh},
		"1,0,,a,low":  {Run: 1, Tenant: 10, Priority: action.PriorityLow},
	} {
		if wakes.String() != header || hint.ParseWakes(header) != wakes {
			t.Errorf("%+v gives %q, and %q gives %+v", wakes, wakes, header, hint.ParseWakes(header))
		}
	}
}

func TestDamagedHintsAreRefused(t *testing.T) {
	whole := hint.Encode(samples[:1])
	damaged := [][]byte{nil, append([]byte{99}, whole[1:]...), hint.Encode([]hint.Hint{{Shard: 64}})}
	for cut := 2; cut < len(whole); cut++ {
		damaged = append(damaged, whole[:cut])
	}
	for _, data := range damaged {
		if got, err := hint.Decode(data, 64); !errors.Is(err, hint.ErrUnreadable) {
			t.Errorf("%x gave %v, %v", data, got, err)
		}
	}
}

func TestAWakeAtEitherEndOfTimeIsStillAWake(t *testing.T) {
	wakes := hint.NewWakes(time.Unix(0, 0), time.Date(2400, time.January, 1, 0, 0, 0, 0, time.UTC))
	if wakes.Run != 1 || time.Unix(0, wakes.Upkeep).Year() != 2262 {
		t.Fatalf("got %v", wakes)
	}
}

func TestTheHeaderCarriesBothWakes(t *testing.T) {
	for header, want := range map[string]hint.Wakes{
		hint.NewWakes(time.Unix(7, 8), time.Time{}).String(): {Run: 7_000_000_008},
		hint.NewWakes(time.Time{}, time.Unix(9, 0)).String(): {Upkeep: 9_000_000_000},
		"1,2,a later field": {Run: 1, Upkeep: 2},
		"soon,2":            {Upkeep: 2},
		"":                  {},
	} {
		if got := hint.ParseWakes(header); got != want {
			t.Errorf("%q gave %v, want %v", header, got, want)
		}
	}
}
