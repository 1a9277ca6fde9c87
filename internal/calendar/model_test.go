package calendar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// A modelField is the text of a field, with its meaning written apart from any parser.
type modelField struct {
	text    string
	matches func(wall time.Time) bool
}

var anything = modelField{"*", func(time.Time) bool { return true }}

func randomField(r *rand.Rand, size, near int, of func(time.Time) int) modelField {
	a, b, step := (near+size-r.IntN(2))%size, r.IntN(size), 2+r.IntN(4)
	return []modelField{
		anything,
		{fmt.Sprint(a), func(w time.Time) bool { return of(w) == a }},
		{fmt.Sprint(a, ",", b), func(w time.Time) bool { return of(w) == a || of(w) == b }},
		{fmt.Sprint(min(a, b), "-", max(a, b)), func(w time.Time) bool { return min(a, b) <= of(w) && of(w) <= max(a, b) }},
		{fmt.Sprint("*/", step), func(w time.Time) bool { return of(w)%step == 0 }},
	}[r.IntN(5)]
}

func randomDays(r *rand.Rand, near time.Time) (ofMonth, ofWeek modelField) {
	date, weekday := near.Day(), near.Weekday()
	switch r.IntN(8) {
	case 0:
		return modelField{fmt.Sprint(date, ",L"), func(w time.Time) bool { return w.Day() == date || w.AddDate(0, 0, 1).Day() == 1 }}, anything
	case 1:
		return anything, modelField{fmt.Sprintf("%dL", weekday), func(w time.Time) bool { return w.Weekday() == weekday && w.AddDate(0, 0, 7).Day() <= 7 }}
	case 2:
		return anything, modelField{fmt.Sprintf("%.3s#%d", weekday, (date+6)/7), func(w time.Time) bool { return w.Weekday() == weekday && (w.Day()+6)/7 == (date+6)/7 }}
	case 3:
		return anything, randomField(r, 7, int(weekday), func(w time.Time) int { return int(w.Weekday()) })
	}
	return anything, anything
}

func wallOf(t time.Time, location *time.Location) time.Time {
	_, offset := t.In(location).Zone()
	return t.Add(time.Duration(offset) * time.Second)
}

// The model watches the clock minute by minute, for days around a change.
func TestAPlainModelAgrees(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"Australia/Lord_Howe", "America/Santiago", "Africa/Cairo", "Pacific/Apia"} {
		location, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		var changes []time.Time
		for _, year := range []int{2010, 2011, 2040} {
			for at := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() == year; at = at.Add(time.Hour) {
				if next := at.Add(time.Hour); wallOf(next, location).Sub(wallOf(at, location)) != time.Hour {
					changes = append(changes, at)
				}
			}
		}
		for range 100 {
			change := changes[r.IntN(len(changes))]
			near := wallOf(change, location).Add(time.Duration(r.IntN(2)) * time.Hour)
			minute, hour := randomField(r, 60, r.IntN(60), time.Time.Minute), randomField(r, 24, near.Hour(), time.Time.Hour)
			ofMonth, ofWeek := randomDays(r, near)
			matches := func(w time.Time) bool {
				return minute.matches(w) && hour.matches(w) && ofMonth.matches(w) && ofWeek.matches(w)
			}
			repeats := strings.ContainsAny(minute.text+hour.text, "*-/")

			from, to := change.Add(-time.Duration(1+r.IntN(100))*time.Hour), change.Add(time.Duration(1+r.IntN(100))*time.Hour)
			var want []time.Time
			highest := wallOf(from, location).Add(-time.Minute)
			for at := from; !at.After(to); at = at.Add(time.Minute) {
				wall := wallOf(at, location)
				fires := repeats && matches(wall)
				for highest.Before(wall) {
					highest = highest.Add(time.Minute)
					fires = fires || matches(highest)
				}
				if fires {
					want = append(want, at)
				}
			}
			agree(t, Spec{Cron: fmt.Sprint(minute.text, " ", hour.text, " ", ofMonth.text, " * ", ofWeek.text), Zone: name}, from, to, want)
		}
	}
}
