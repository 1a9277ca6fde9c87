package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
)

func TestDurationsAreGosPlusDaysAndWeeks(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "7d": 7 * day, "1w": 7 * day, "1.5d": 36 * time.Hour,
		"1w2d3h4m5s6ms": 9*day + 3*time.Hour + 4*time.Minute + 5006*time.Millisecond, "-1d1h": -25 * time.Hour, "+2µs": 2000,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q is %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "d", "1y", "1D", "1d ", "1 d", "1d-1h", "1.2.3d", ".d", "1e3s", "PT5M", "20000w", "106751d24h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestDurationsAreWrittenShort(t *testing.T) {
	for _, text := range []string{"0s", "10ms", "1.5s", "10s", "1m", "10m", "1h", "1h10m", "1h0m10s", "7d", "1d12h", "-1d1ns"} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != text {
			t.Errorf("%q came back as %q, %v", text, d, err)
		}
	}
}

func TestIntervalsAreDurationsOrMonths(t *testing.T) {
	for text, want := range map[string]Interval{"1m": {Duration: time.Minute}, "1d12h": {Duration: 36 * time.Hour}, "1mo": {Months: 1}, "18mo": {Months: 18}} {
		if got, err := ParseInterval(text); err != nil || got != want || got.String() != text {
			t.Errorf("%q is %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "-1h", "mo", "0mo", "-1mo", "1.5mo", "1mo1d", "1d1mo", "1y", "99999999999999999999mo"} {
		if got, err := ParseInterval(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"1h30m", "-1.5w", "0", "2562047h47m16.854775807s", "15250w", ".5d.5d", "1μs"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if want, goErr := time.ParseDuration(text); goErr == nil && want != math.MinInt64 && (err != nil || got != want) {
			t.Fatalf("%q is %s, %v; Go reads %s", text, got, err, want)
		} else if goErr != nil && err == nil && !strings.ContainsAny(text, "dw") {
			t.Fatalf("%q is %s; Go refuses it", text, got)
		}
		if again, err := ParseDuration(Duration(got).String()); err != nil || again != got {
			t.Fatalf("%s was written as %s, and read as %s, %v", got, Duration(got), again, err)
		}
	})
}

func TestMarshalKeepsPayloads(t *testing.T) {
	payload := json.RawMessage("{ \"b\":\t1.10e400,\n\"a\": \"<\\u00e9>\" }")
	request := ScheduleRequest{Kind: "k", Key: "a", Payload: payload}
	batch := BatchRequest{Items: []ScheduleRequest{request, {Kind: "k", Key: "none"}}}
	timeline := Timeline{Actions: []Action{{Payload: payload}, {}}, Events: []Event{{}, {}}}
	update, series := UpdateRequest{Payload: payload}, Timeline{Series: &Series{Payload: payload}, Skips: []time.Time{{}, {}}}
	for _, value := range []any{update, &update, series, request, &request, batch, &batch, timeline, &timeline} {
		if encoded, err := Marshal(value); err != nil || !json.Valid(encoded) || bytes.Count(encoded, payload) != 1 {
			t.Errorf("%T gave %s, %v", value, encoded, err)
		}
	}
	if encoded, err := Marshal(ScheduleRequest{Payload: json.RawMessage(`1,"key":"other"`)}); err == nil {
		t.Errorf("a broken payload gave %s", encoded)
	}
}
