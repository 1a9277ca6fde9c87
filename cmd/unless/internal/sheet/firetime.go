package sheet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unless/unless/cmd/unless/internal/moment"
)

// fireTime reads a row's date, time of day and zone. Whatever in the row suggests another instant is an error.
func (b *builder) fireTime(l layout, r record) (time.Time, error) {
	if err := l.checkTimeOfDay(r); err != nil {
		return time.Time{}, err
	}
	text := moment.Join(r.at, r.timeOfDay)
	zone, err := b.columnZone(r.zone)
	if err != nil {
		return time.Time{}, l.blame(l.zone, fmt.Errorf("%s %w", l.zone, err))
	}
	reader := b.Times
	if l.titleZone != nil {
		reader.Zone = cmp.Or(l.titleZone.location, reader.Zone)
	}
	reader.Zone = cmp.Or(zone, reader.Zone)
	at, err := reader.Parse(text)
	if err != nil && r.timeOfDay != "" {
		return at, l.blame(l.timeOfDay, fmt.Errorf("%s and %s %w", l.at, l.timeOfDay, err))
	}
	if err != nil {
		return at, fmt.Errorf("%s %w", l.at, err)
	}
	if written := writtenZone(text, reader.Order); written != nil {
		if zone != nil && !agree(at, written, zone) {
			return at, l.blame(l.zone, fmt.Errorf("%s %q names another zone than %s %q", l.at, text, l.zone, r.zone))
		}
		return at, nil
	}
	if l.titleZone != nil {
		return at, b.checkTitleZone(l, at, zone)
	}
	for _, name := range l.mayBeZone {
		if other, _ := b.columnZone(r.others[name]); zone == nil && other != nil && !agree(at, reader.Zone, other) {
			return at, l.doubt(zonePart, name)
		}
	}
	return at, nil
}

// checkTimeOfDay keeps a date from firing at midnight while the file has a time of day for it.
func (l layout) checkTimeOfDay(r record) error {
	switch {
	case r.timeOfDay != "" || !moment.IsDateAlone(r.at):
		return nil
	case l.timeOfDay != "":
		return l.blame(l.timeOfDay, fmt.Errorf("%s is empty; for midnight, write 00:00 in it", l.timeOfDay))
	}
	for _, name := range slices.Sorted(maps.Keys(r.others)) {
		text := r.others[name]
		byName := text != "" && slices.Contains(l.mayBeTime, name)
		if l.isFree(name) && (byName || moment.LooksLikeTimeOfDay(text)) {
			return fmt.Errorf("%s %q would fire at midnight, but %w", l.at, r.at, l.doubt(timeOfDayPart, name))
		}
	}
	return nil
}

// checkTitleZone holds the zone in a column's name against the row's own zone, or else against --tz.
func (b *builder) checkTitleZone(l layout, at time.Time, ofRow *time.Location) error {
	title, other := l.titleZone, cmp.Or(ofRow, b.Times.Zone)
	switch {
	case other == nil:
		return nil
	case title.location != nil && agree(at, title.location, other):
		return nil
	case title.location == nil && title.fits(other, at.Year()):
		return nil
	case ofRow != nil:
		return l.blame(l.zone, fmt.Errorf("column %q names another zone than %s %q", title.column, l.zone, ofRow))
	case title.location == nil:
		return fmt.Errorf("column %q is in %s, but --tz is %s; give a --tz that goes by that name, or rename the column",
			title.column, title.text, other)
	}
	return fmt.Errorf("column %q is in %s, but --tz is %s; leave out --tz, or rename the column", title.column, title.text, other)
}

// columnZone returns nil for an empty cell. It loads each zone once, as that reads a file.
func (b *builder) columnZone(text string) (*time.Location, error) {
	if zone, loaded := b.zones[text]; loaded || text == "" {
		return zone, nil
	}
	zone, err := zoneOfCell(text)
	if err == nil {
		b.zones[text] = zone
	}
	return zone, err
}

// agree reports whether two zones' clocks show the same at an instant.
func agree(at time.Time, one, other *time.Location) bool {
	_, offset := at.In(one).Zone()
	_, otherOffset := at.In(other).Zone()
	return offset == otherOffset
}

// writtenZone returns the zone that a time's own text names, or nil.
func writtenZone(text string, order moment.Order) *time.Location {
	at, err := moment.Reader{Order: order}.ParseInZone(text)
	if err != nil {
		return nil
	}
	return at.Location()
}
