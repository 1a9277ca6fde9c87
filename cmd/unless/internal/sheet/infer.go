package sheet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/unless/unless/cmd/unless/internal/terminal"
)

// infer gives each part that no flag has placed to the column whose name promises it. The titles are the columns' names
// as the file has them. A row with no fire time but a delay has no use for a time of day or a zone.
func (l layout) infer(titles []string, hasAt bool) (layout, error) {
	l.titles, l.inferred = map[string]string{}, nil
	for _, title := range titles {
		l.titles[fieldName(title)] = title
	}
	var err error
	place := func(into *string, p part) {
		if *into == "" && err == nil {
			*into, err = l.pick(p, titles)
			if *into != "" {
				l.inferred = append(l.inferred, *into)
			}
		}
	}
	place(&l.tenant, tenantPart)
	place(&l.tags, tagsPart)
	if hasAt {
		place(&l.timeOfDay, timeOfDayPart)
		place(&l.zone, zonePart)
	}
	if err != nil {
		return l, err
	}
	l.mayBeTime, l.mayBeZone = l.likely(timeOfDayPart, titles), l.likely(zonePart, titles)
	if unsure := l.likely(tenantPart, titles); l.tenant == "" && len(unsure) > 0 {
		return l, l.doubt(tenantPart, unsure[0])
	}
	if unsure := l.likely(tagsPart, titles); l.tags == "" && len(unsure) > 0 {
		return l, l.doubt(tagsPart, unsure[0])
	}
	return l.withTitleZone()
}

// pick returns the one free column whose name is sure to mean the part, or else nothing.
func (l layout) pick(p part, titles []string) (found string, err error) {
	for _, title := range titles {
		switch name := fieldName(title); {
		case !l.isFree(name) || !p.isSure(title) || name == found:
		case found != "":
			return "", fmt.Errorf("both %q and %q seem to hold %s; name the one that does with %s, or the other with --plain-column",
				l.titles[found], title, p.noun, p.flag)
		default:
			found = name
		}
	}
	return found, nil
}

func (l layout) likely(p part, titles []string) (names []string) {
	for _, title := range titles {
		if name := fieldName(title); l.isFree(name) && p.isLikely(title) {
			names = append(names, name)
		}
	}
	return names
}

// withTitleZone finds the zone in the names of the fire time's columns.
func (l layout) withTitleZone() (layout, error) {
	_, ofDate := splitZone(l.titles[l.at])
	_, ofTime := splitZone(l.titles[l.timeOfDay])
	if ofDate != nil && ofTime != nil && ofDate.text != ofTime.text {
		return l, fmt.Errorf("the columns %q and %q name two time zones; rename one", ofDate.column, ofTime.column)
	}
	l.titleZone = ofDate
	if ofTime != nil {
		l.titleZone = ofTime
	}
	return l, nil
}

// doubt gives the two flags of which one settles what a column is.
func (l layout) doubt(p part, name string) error {
	column := terminal.Word(l.titles[name])
	use := p.flag + " " + column
	if p == timeOfDayPart {
		use = fmt.Sprintf("%s %s %s", p.flag, terminal.Word(l.titles[l.at]), use)
	}
	return fmt.Errorf("column %q may hold %s; if it does, give %s, and if not, give --plain-column %s", l.titles[name], p.noun, use, column)
}

// blame adds to an error about a column how to take it out of use, if only its name has put it there.
func (l layout) blame(name string, err error) error {
	if err == nil || !slices.Contains(l.inferred, name) {
		return err
	}
	return fmt.Errorf("%w; if column %q is only data, give --plain-column %s", err, l.titles[name], terminal.Word(l.titles[name]))
}

var errLocalZone = errors.New(`"local" does not say which time zone is meant; write one such as Europe/Berlin`)
