package wire

import (
	"testing"
	"time"
)

func TestOnlyTheOffsetOfAtCountsEvenIfItWasParsedInAZone(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	// A server in Berlin parses 2047-03-01T00:00:00+01:00 as this.
	request := PreviewRequest{Every: Interval{Months: 1}, At: time.Date(2047, time.March, 1, 0, 0, 0, 0, berlin)}
	result, err := request.Answer(request.At)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := result.Times[1].Format(time.RFC3339), "2047-03-31T23:00:00Z"; got != want {
		t.Errorf("the second time is %s, want %s", got, want)
	}
}
