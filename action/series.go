package action

import "time"

// CatchUp says which occurrences of a series run when several are overdue.
type CatchUp string

const (
	// CatchUpLatest runs only the newest.
	CatchUpLatest CatchUp = "latest"
	// CatchUpAll runs each in order, up to the last 1,000. It is the default.
	CatchUpAll CatchUp = "all"
)

// Recurrence says when the occurrences of a series are due. Exactly one of Cron, RRule, Every and Months is set.
type Recurrence struct {
	// Cron is a rule of 5 fields, or of 6 with the seconds first.
	Cron string `json:"cron,omitempty"`
	// RRule has the lines DTSTART, RRULE, RDATE and EXDATE of a calendar's event, as in RFC 5545.
	RRule string `json:"rrule,omitempty"`
	// Every is an interval, whose whole days count on the calendar of TimeZone. Months is one of calendar months.
	Every  time.Duration `json:"every,omitempty"`
	Months int           `json:"months,omitempty"`
	// TimeZone is the IANA zone, or the offset such as "+01:00", in which rules, days and Months count. Empty means UTC.
	TimeZone string `json:"tz,omitempty"`
	// From and Until, unless they are zero, are the first and last instants that may have an
	// occurrence. An interval counts from From, which is "at" in the HTTP API and on the command line.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Count, unless it is zero, is the number of occurrences after which the series ends, left out or not.
	Count int `json:"count,omitempty"`
	// CatchUp says which of several overdue occurrences run. It is empty only in events of format 2, and then means [CatchUpLatest].
	CatchUp CatchUp `json:"catch_up,omitempty"`
	// Jitter is the longest that a start is held back.
	Jitter time.Duration `json:"jitter,omitempty"`
}

// SeriesState says whether a series makes occurrences.
type SeriesState string

const (
	// SeriesStateActive makes occurrences.
	SeriesStateActive SeriesState = "active"
	// SeriesStatePaused leaves its occurrences out until it is resumed.
	SeriesStatePaused SeriesState = "paused"
	// SeriesStateEnded was cancelled, or has had its last occurrence.
	SeriesStateEnded SeriesState = "ended"
)

// Series is a key's repeating schedule, as it stood at some moment. Its zero value means that the key has none.
type Series struct {
	// ID is new each time that the series is replaced or restarted. Its occurrences have it as their SeriesID.
	ID string
	// Kind and Key name its timeline.
	Kind, Key string
	Recurrence
	// Tenant and Tags are those of each occurrence.
	Tenant string
	Tags   Tags
	// Priority is that of each occurrence.
	Priority Priority
	// State says whether it makes occurrences.
	State SeriesState
	// IssuedAt is the newest stamp with which it was declared.
	IssuedAt time.Time
	// Redeclared says that it has been declared again since its first declaration: the same, changed, or after its end.
	// A program that declares it at each start will bring it back after a cancel that has no seal.
	Redeclared bool
	// Sealed says that a seal has ended it. No declaration starts it again until its key is erased.
	Sealed bool
	// NextDueAt is the fire time of the next occurrence that has not started. It is zero if none is to come.
	NextDueAt time.Time
	// LastDueAt is the fire time at which its Count is reached, or zero.
	LastDueAt time.Time
}
