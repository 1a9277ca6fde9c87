package wire

import (
	"net/url"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/input"
)

// Filter chooses actions, for a list or for a bulk command. An empty field lets everything through.
type Filter struct {
	Kind      string
	States    []action.State
	Tag       string
	Tenant    string
	KeyPrefix string
	// Error is the id of an [ErrorGroup].
	Error string
	// DueFrom and DueTo are both included. Each is an RFC 3339 time, "now", or a [calendar.NearDay] in TimeZone.
	DueFrom  string
	DueTo    string
	TimeZone string
}

// texts has the fields that are one text each, by the names of their parameters.
func (f *Filter) texts() map[string]*string {
	return map[string]*string{
		"kind": &f.Kind, "tag": &f.Tag, "tenant": &f.Tenant, "key_prefix": &f.KeyPrefix, "error": &f.Error,
		"due_from": &f.DueFrom, "due_to": &f.DueTo, "tz": &f.TimeZone,
	}
}

// FilterOf reads a query, whose state may be repeated, or have commas, or both.
func FilterOf(query url.Values) (f Filter) {
	for name, text := range f.texts() {
		*text = query.Get(name)
	}
	if list := strings.Join(query["state"], ","); list != "" {
		for state := range strings.SplitSeq(list, ",") {
			f.States = append(f.States, action.State(state))
		}
	}
	return f
}

// Query is the reverse of [FilterOf]. It is empty for a filter that lets everything through.
func (f Filter) Query() url.Values {
	query := url.Values{}
	for name, text := range f.texts() {
		if *text != "" {
			query.Set(name, *text)
		}
	}
	var states []string
	for _, state := range f.States {
		states = append(states, string(state))
	}
	if len(states) > 0 {
		query.Set("state", strings.Join(states, ","))
	}
	return query
}

// DueRange gives the first and the last fire time that pass, or nil for an open end.
func (f Filter) DueRange(now time.Time) (from, to *time.Time, err error) {
	zone, err := calendar.Location(plusOfQuery(f.TimeZone))
	if err != nil {
		return nil, nil, err
	}
	now = now.In(zone)
	if from, _, err = f.span("due_from", f.DueFrom, now); err != nil {
		return nil, nil, err
	}
	if _, to, err = f.span("due_to", f.DueTo, now); err != nil {
		return nil, nil, err
	}
	if from != nil && to != nil && from.After(*to) {
		return nil, nil, input.Refuse("due_from", "is after due_to")
	}
	return from, to, nil
}

// span gives the first and the last instant that one end of the range names. They differ only for a whole day.
func (f Filter) span(field, text string, now time.Time) (first, last *time.Time, err error) {
	if text == "" {
		return nil, nil, nil
	}
	if strings.EqualFold(text, "now") {
		return &now, &now, nil
	}
	if day, ok := calendar.ParseNearDay(text); ok {
		if f.TimeZone == "" {
			return nil, nil, input.Refuse("tz", `is missing, and %q depends on it; give a zone such as "Europe/Berlin" or "UTC"`, text)
		}
		begin, end := day.Span(now)
		return &begin, &end, nil
	}
	instant, err := ParseQueryTime(field, text)
	if err != nil {
		return nil, nil, input.Refuse(field, `must be an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z, `+
			`or now, yesterday, today, tomorrow or the like of "tomorrow 12:00", not %.48q`, text)
	}
	return &instant, &instant, nil
}

// ParseQueryTime is [ParseTime] for a parameter of a query.
func ParseQueryTime(field, text string) (time.Time, error) {
	if parsed, err := ParseTime(field, plusOfQuery(text)); err == nil {
		return parsed, nil
	}
	return ParseTime(field, text)
}

// plusOfQuery restores an offset's plus sign, which arrives as a space unless it was escaped.
func plusOfQuery(text string) string { return strings.Replace(text, " ", "+", 1) }
