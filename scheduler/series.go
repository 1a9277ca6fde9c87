package scheduler

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// Cron is a series of fire times by a rule of 5 fields, or of 6 with the seconds first, such as "30 9 * * MON-FRI".
// It takes names, "?", "@daily" and the like, and "L", "15W", "5L" and "MON#1". Only one of the two day fields may be restricted.
// A rule that Quartz or EventBridge would read differently is refused, and the error has each reading.
func Cron(rule string, options ...SeriesOption) When {
	return repeat(action.Recurrence{Cron: rule}, options)
}

// RRule is a series of fire times by the lines DTSTART, RRULE, RDATE and EXDATE of RFC 5545. The text may also be
// a whole calendar file with one event, of which only those lines are kept. The zone is that of DTSTART, if it has one.
func RRule(text string, options ...SeriesOption) When {
	return repeat(action.Recurrence{RRule: text}, options)
}

// Every is a series of fire times that lie d apart, which is at least a second. The first is at
// [From], or else d after the stamp. Each counts from the first, so they never drift.
// Whole days count on the calendar of the [TimeZone], and so keep their time of day when the clocks change.
//
// To declare the series again with the same interval and zone, and with no new From, keeps its times.
func Every(d time.Duration, options ...SeriesOption) When {
	return repeat(action.Recurrence{Every: d}, options)
}

// EveryMonths is [Every] in calendar months. In a month that is too
// short, it fires on the last day: 31 January, 28 February, 31 March.
func EveryMonths(n int, options ...SeriesOption) When {
	return repeat(action.Recurrence{Months: n}, options)
}

func repeat(r action.Recurrence, options []SeriesOption) When {
	for _, option := range options {
		if option.apply != nil {
			option.apply(&r)
		}
	}
	return When(rules.Repeat(r))
}

// SeriesOption is an option of [Cron], [RRule], [Every] and [EveryMonths]. Its zero value changes nothing.
type SeriesOption struct{ apply func(*action.Recurrence) }

// TimeZone is the IANA zone, such as "Europe/Berlin", or the offset, such as "+01:00", in which
// a rule, days or months count. The default is the zone of [From], and with no From it is UTC.
func TimeZone(name string) SeriesOption {
	return SeriesOption{func(r *action.Recurrence) { r.TimeZone = name }}
}

// From is the first instant that may have an occurrence, and the one from which an interval counts.
// A time in the past brings no occurrence from before the stamp. With no [TimeZone], the series
// counts in the location of t if that has an IANA name, and else at the offset of t.
func From(t time.Time) SeriesOption { return SeriesOption{func(r *action.Recurrence) { r.From = t }} }

// Until is the last instant that may have an occurrence.
func Until(t time.Time) SeriesOption { return SeriesOption{func(r *action.Recurrence) { r.Until = t }} }

// Count ends the series after n occurrences, from 1 to a million. One that is skipped or otherwise left out counts too.
// They count from [From], or else from the stamp. To declare the same rule again does not start the count again.
func Count(n int) SeriesOption {
	return SeriesOption{func(r *action.Recurrence) { r.Count = rules.GivenCount(n) }}
}

// CatchUp says which occurrences run when several are overdue. The default is [action.CatchUpAll].
func CatchUp(policy action.CatchUp) SeriesOption {
	return SeriesOption{func(r *action.Recurrence) { r.CatchUp = policy }}
}

// Jitter delays each start by up to d. The delay comes from a hash of the business
// key, so that the series of many keys do not start together. The fire time stays.
func Jitter(d time.Duration) SeriesOption {
	return SeriesOption{func(r *action.Recurrence) { r.Jitter = d }}
}

// Preview returns the first count fire times of a series, in UTC, for a count of 1 to 1,000. It begins at [From] if that
// is given, even in the past. Otherwise it gives the times of a series that is declared at now. It needs no broker.
func Preview(series When, now time.Time, count int) ([]time.Time, error) {
	return rules.When(series).Preview(now, count)
}

// SkipResult is the answer to a skip.
type SkipResult struct {
	// Outcome is cancelled, too_late or not_found.
	Outcome action.Outcome
	// At is the instant that the skip names. It is zero if none was given and the series has none left.
	At time.Time
	// Action is the occurrence at that instant, or zero if the series has not created it.
	Action action.Action
}

// Skip leaves out the occurrence of the key's series whose fire time is at, which may be months
// ahead. If at is zero, it skips the first occurrence after the command's stamp, even if that
// one is skipped already. A repeat with the same [IssuedAt] therefore skips nothing more.
// A whole second names whatever is due within it, and a rescheduled occurrence counts at its new time.
//
// The outcome is [action.Cancelled], which is final; [action.TooLate] if the occurrence has
// started, or was due by the stamp and not left out; or [action.NotFound] if the series has none then.
// A skip still holds after the series is replaced or cancelled. If at was given, the skip is
// remembered even when the outcome is not_found. A key holds 64 future skips, and refuses more.
func (k *Kind[T]) Skip(ctx context.Context, key string, at time.Time, options ...StampOption) (SkipResult, error) {
	decision, err := execute(ctx, k, command.Command{Operation: command.Skip, Key: key, DueAt: at}, options)
	return SkipResult{Outcome: decision.Outcome, At: decision.SkippedAt, Action: decision.Action()}, err
}

// SeriesResult is the answer to a command about a series.
type SeriesResult struct {
	// Outcome is one of those that the command's doc comment lists.
	Outcome action.Outcome
	// Series is as it stood after the command. It is zero if the key has none.
	Series action.Series
}

// PauseSeries leaves out the occurrences of the key's series until [Kind.ResumeSeries]. An
// occurrence that has started goes on. Declaring the series again does not resume it. The outcome
// is [action.Paused], or [action.NotFound] if the key has no series or its series has ended.
func (k *Kind[T]) PauseSeries(ctx context.Context, key string, options ...KeyOption) (SeriesResult, error) {
	return k.changeSeries(ctx, command.Pause, key, options)
}

// ResumeSeries ends the pause of the key's series. The next occurrence is
// the first after now. The outcome is [action.Resumed] or [action.NotFound].
func (k *Kind[T]) ResumeSeries(ctx context.Context, key string, options ...KeyOption) (SeriesResult, error) {
	return k.changeSeries(ctx, command.Resume, key, options)
}

func (k *Kind[T]) changeSeries(ctx context.Context, operation command.Operation, key string, options []KeyOption) (SeriesResult, error) {
	decision, err := execute(ctx, k, command.Command{Operation: operation, Key: key, PauseOf: rules.OfSeries}, options)
	return SeriesResult{Outcome: decision.Outcome, Series: decision.Series}, err
}
