package wire

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// DefaultPreviewCount is how many times a preview gives unless it is told.
const DefaultPreviewCount = 10

// Recurrence says when the occurrences of a series are due. It has one of Cron, RRule and Every.
type Recurrence struct {
	Cron     string         `json:"cron,omitempty"`
	RRule    string         `json:"rrule,omitempty"`
	Every    Interval       `json:"every,omitzero"`
	TimeZone string         `json:"tz,omitempty"`
	At       time.Time      `json:"at,omitzero"`
	Until    time.Time      `json:"until,omitzero"`
	Count    int            `json:"count,omitempty"`
	CatchUp  action.CatchUp `json:"catch_up,omitempty"`
	Jitter   Duration       `json:"jitter,omitempty"`
}

// Series is a key's repeating schedule as every route shows it.
type Series struct {
	ID    string             `json:"id"`
	Kind  string             `json:"kind"`
	Key   string             `json:"key"`
	State action.SeriesState `json:"state"`
	Recurrence
	IssuedAt time.Time `json:"issued_at"`
	// Redeclared says that it has been declared again since its first declaration.
	Redeclared bool `json:"redeclared,omitempty"`
	// Sealed says that it stays ended until its key is erased.
	Sealed bool `json:"sealed,omitempty"`
	// NextDueAt is zero if no occurrence is to come.
	NextDueAt time.Time `json:"next_due_at,omitzero"`
	// LastDueAt is the fire time at which Count is reached.
	LastDueAt time.Time   `json:"last_due_at,omitzero"`
	Tenant    string      `json:"tenant,omitempty"`
	Tags      action.Tags `json:"tags,omitzero"`

	Priority action.Priority `json:"priority,omitzero"`
	// Payload is set only in a [Timeline]. Encrypted is set in its place if the server cannot decode it.
	Encrypted bool            `json:"encrypted,omitempty"`
	Payload   json.RawMessage `json:"payload,omitempty"`
}

// SeriesPage answers GET /v1/series?kind=&state=&tag=&tenant=&key_prefix=&limit=&cursor=, by key and then kind.
// NextCursor and CatchingUp are as in a [Page].
type SeriesPage struct {
	Series     []Series `json:"series"`
	NextCursor string   `json:"next_cursor"`
	CatchingUp bool     `json:"catching_up,omitempty"`
}

// SkipRequest is the body of POST /v1/skip. Without At it means the first occurrence after its stamp.
type SkipRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	Tenant   string    `json:"tenant,omitempty"`
	At       time.Time `json:"at,omitzero"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

// SkipResult answers POST /v1/skip.
type SkipResult struct {
	Outcome action.Outcome `json:"outcome"`
	// At is the instant that the skip names. It is zero if none was given and no occurrence is to come.
	At time.Time `json:"at,omitzero"`
	// Action is nil unless the series has made the occurrence at that instant.
	Action *Action `json:"action"`
}

// PreviewRequest is the body of POST /v1/preview. It needs one of Cron, RRule and Every.
type PreviewRequest struct {
	Cron     string    `json:"cron,omitempty"`
	RRule    string    `json:"rrule,omitempty"`
	Every    Interval  `json:"every,omitzero"`
	TimeZone string    `json:"tz,omitempty"`
	At       time.Time `json:"at,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	// Count is nil for [DefaultPreviewCount].
	Count *int `json:"count,omitempty"`
}

// PreviewResult answers POST /v1/preview.
type PreviewResult struct {
	Times []time.Time `json:"times"`
}

// Command returns what the request asks for.
func (r SkipRequest) Command() command.Command {
	return command.Command{Operation: command.Skip, Kind: r.Kind, Key: r.Key, Terms: rules.Terms{Tenant: r.Tenant}, DueAt: r.At, IssuedAt: r.IssuedAt}
}

// Answer needs no broker, so the command line calls it too.
func (r PreviewRequest) Answer(now time.Time) (PreviewResult, error) {
	count := DefaultPreviewCount
	if r.Count != nil {
		count = *r.Count
	}
	series := Recurrence{Cron: r.Cron, RRule: r.RRule, Every: r.Every, TimeZone: r.TimeZone, At: r.At, Until: r.Until}
	times, err := series.when().Preview(now, count)
	return PreviewResult{Times: append([]time.Time{}, times...)}, err
}

func (r Recurrence) when() rules.When {
	// A parsed time is in the server's own zone if the offsets agree, but the caller has given only the offset.
	_, offset := r.At.Zone()
	from := r.At.In(time.FixedZone("", offset))
	return rules.Repeat(action.Recurrence{
		Cron: r.Cron, RRule: r.RRule, Every: r.Every.Duration, Months: r.Every.Months, TimeZone: r.TimeZone,
		From: from, Until: r.Until, Count: r.Count, CatchUp: r.CatchUp, Jitter: time.Duration(r.Jitter),
	})
}

func (r ScheduleRequest) when() (rules.When, error) {
	onlyForSeries := func(field string) (rules.When, error) {
		return rules.When{}, input.Refuse(field, "is only for a series; give cron, rrule or every too")
	}
	switch repeats := r.Cron != "" || r.RRule != "" || r.Every != (Interval{}); {
	case repeats && r.Sequence != nil:
		return rules.When{}, input.Refuse("sequence", "cannot go with a series")
	case repeats && r.After != nil:
		return rules.When{}, input.Refuse("after", "is not for a series; give at, to say when it begins")
	case repeats:
		series := Recurrence{
			Cron: r.Cron, RRule: r.RRule, Every: r.Every, TimeZone: r.TimeZone, At: r.At, Until: r.Until,
			CatchUp: r.CatchUp, Jitter: Duration(r.Jitter.orZero()),
		}
		if r.Count != nil {
			series.Count = rules.GivenCount(*r.Count)
		}
		return series.when(), nil
	case r.Count != nil:
		return onlyForSeries("count")
	case !r.Until.IsZero():
		return onlyForSeries("until")
	case r.CatchUp != "":
		return onlyForSeries("catch_up")
	case r.Jitter != nil:
		return onlyForSeries("jitter")
	case r.Sequence != nil:
		return r.sequence()
	}
	return fireTime(r.At, r.After)
}
