package export_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/export"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const keys = 600

// filled returns a scheduler that is not running, with one shard and an action on each key.
func filled(t *testing.T) *scheduler.Scheduler {
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{}).JetStream(), scheduler.Config{Shards: 1})
	for i := range keys {
		give(t, s, i, rules.Schedule{
			ID:      "id",
			Stamp:   rules.Stamp{IssuedAt: time.Now()},
			When:    rules.After(time.Hour),
			Payload: []byte(strconv.Itoa(i)),
		})
	}
	return s
}

func give(t *testing.T, s *scheduler.Scheduler, key int, command rules.Command) {
	t.Helper()
	_, _, err := engine.Of(s).Log.Execute(t.Context(), "k", strconv.Itoa(key), command)
	testkit.Check(t, err)
}

// run calls meanwhile once the export has given its first action, and returns how often each key was given.
func run(t *testing.T, s *scheduler.Scheduler, meanwhile func()) (given map[string]int, leftOut []rules.LeftOut) {
	t.Helper()
	given = map[string]int{}
	x := export.Export{
		Log:   engine.Of(s).Log,
		Guard: engine.Of(s).Guard,
		Wants: func(string) bool { return true },
		Pending: func(_, key string, schedule rules.Schedule) error {
			if len(given) == 0 {
				meanwhile()
			}
			given[key]++
			if string(schedule.Payload) != key {
				return errors.New("the payload is another")
			}
			return nil
		},
		LeftOut: func(_, _ string, what rules.LeftOut) error {
			leftOut = append(leftOut, what)
			return nil
		},
	}
	testkit.Check(t, x.Run(t.Context()))
	return given, leftOut
}

func TestKeysThatChangeMeanwhileAreGivenOnce(t *testing.T) {
	t.Parallel()
	s := filled(t)
	moveAll := func() {
		for i := range keys {
			give(t, s, i, rules.Reschedule{When: rules.After(2 * time.Hour)})
		}
	}
	moveAll()
	given, _ := run(t, s, moveAll)
	for i := range keys {
		if n := given[strconv.Itoa(i)]; n != 1 {
			t.Fatalf("key %d was given %d times", i, n)
		}
	}
}

func TestACutThatOvertakesTheExportLosesNothing(t *testing.T) {
	t.Parallel()
	s := filled(t)
	log := engine.Of(s).Log
	given, _ := run(t, s, func() {
		_, end, err := log.Head(t.Context(), 0)
		testkit.Check(t, err)
		for i := range keys {
			give(t, s, i, rules.Carry{ID: "id", Data: []byte(strconv.Itoa(i))})
		}
		floor := testkit.Must(log.Floor(t.Context(), 0))(t)
		floor = testkit.Must(log.RaiseFloor(t.Context(), 0, floor, end+1))(t)
		testkit.Check(t, log.Purge(t.Context(), 0, end+1, floor.Record))
	})
	if len(given) != keys {
		t.Fatalf("%d of %d keys were given", len(given), keys)
	}
}

func TestADamagedRecordIsReported(t *testing.T) {
	t.Parallel()
	s := filled(t)
	testkit.Damage(t, s, "k", "7")
	given, leftOut := run(t, s, func() {})
	if len(given) != keys-1 || len(leftOut) != 1 || leftOut[0].Reason != export.OmitDamaged {
		t.Fatalf("%d keys were given, and left out: %v", len(given), leftOut)
	}
}
