package sheet

import (
	"maps"
	"regexp"
	"slices"

	"github.com/unless/unless/cmd/unless/internal/moment"
)

// maxUnusedTimes is small because the file is read again for each.
const maxUnusedTimes = 3

// timeColumn matches the names of columns that people expect to be read together with at.
var timeColumn = regexp.MustCompile(`^(?:time|tz|time[ _-]?zone)$`)

// UnusedTime is a column that has times of day, beside dates that were read as midnight.
type UnusedTime struct {
	// Line is the first line with such a pair, and Example its time of day.
	Line    int
	Example string
	// At is the value of [Columns.At] that uses the column: the date's name, then its own.
	At [2]string
	// Obstacle is the first row that would be bad with those columns, if there is one.
	Obstacle *Problem
}

// watchMidnight looks for a time of day that a row's author may have meant to go with its date.
func (b *builder) watchMidnight(line int, r record) {
	if !moment.IsDateAlone(r.at) || r.timeOfDay != "" {
		return
	}
	if len(b.layout.at) == 2 {
		if !b.notedMidnight {
			b.note("line %d has nothing in %q, so it is read as midnight, as is any other such row", line, b.layout.at[1])
		}
		b.notedMidnight = true
		return
	}
	if _, err := b.Times.Parse(r.at); err != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		if len(b.sheet.UnusedTimes) < maxUnusedTimes && !b.isUnusedTime(name) && moment.LooksLikeTimeOfDay(r.others[name]) {
			b.sheet.UnusedTimes = append(b.sheet.UnusedTimes, UnusedTime{Line: line, Example: r.others[name], At: [2]string{b.layout.at[0], name}})
		}
	}
}

func (b *builder) isUnusedTime(name string) bool {
	return slices.ContainsFunc(b.sheet.UnusedTimes, func(unused UnusedTime) bool { return unused.At[1] == name })
}

// noteTimeColumns covers the columns that only their names give away.
func (b *builder) noteTimeColumns(names []string) {
	for _, name := range names {
		if timeColumn.MatchString(name) && !b.layout.owns(name) && !b.isUnusedTime(name) {
			b.note("column %q is only payload, and does not change the fire time; write the date, time and zone together in %s, or give --tz",
				name, b.layout.at[len(b.layout.at)-1])
		}
	}
}

// try reads the file with the column in use, so that the advice to use it is known to work.
func (u *UnusedTime) try(text string, options Options) {
	options.Columns.At = u.At[:]
	if again, err := parse(text, options); err != nil {
		u.Obstacle = &Problem{u.Line, err.Error()}
	} else if len(again.Problems) > 0 {
		u.Obstacle = &again.Problems[0]
	}
}
