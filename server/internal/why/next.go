package why

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// Start is one that a command leads its caller to expect.
type Start struct {
	Tenant string
	// At is zero for a start at once.
	At           time.Time
	FirstAttempt bool
	// Held says that the key's shard is held.
	Held bool
}

// StartOf returns the next start of a live action.
func StartOf(a action.Action) Start {
	start := Start{Tenant: a.Tenant, At: a.NextAt, FirstAttempt: a.State == action.StateWaiting}
	if start.FirstAttempt && a.DueAt.After(start.At) {
		start.At = a.DueAt
	}
	return start
}

// Next returns what would prevent a start, or nil. It leaves out what passes by itself before that.
func (o Obstacles) Next(start Start, now time.Time) *wire.Next {
	if start.Held {
		return withWayOut(held(), "", nil)
	}
	isDue := !start.At.After(now)
	if !isDue {
		now = start.At
	}
	found := o.Of(start.Tenant, start.FirstAttempt && isDue, now)
	if found == nil {
		return nil
	}
	resume := &wire.KindRequest{Kind: o.Kind}
	switch found.Cause {
	case wire.CausePaused:
		return withWayOut(found, "None of its actions starts until you resume it.", resume)
	case wire.CauseUnhandled:
		return withWayOut(found, "Its actions wait until one does. Check the name, start its worker, "+
			"or restart the server with --webhook "+o.Kind+"=URL or --pull "+o.Kind+".", nil)
	case wire.CauseRetryAfter:
		if !o.KindWait.After(now) {
			resume.Tenant = start.Tenant
		}
		return withWayOut(found, "You can end that wait.", resume)
	default:
		return withWayOut(found, "The server's health says why it has not been.", nil)
	}
}

// SeriesPaused is for a command that leaves a series paused.
func SeriesPaused(kind, key string) *wire.Next {
	found := say(wire.CauseSeriesPaused, "The series stays paused, and its occurrences are left out until you resume it.")
	return withWayOut(found, "", &wire.KindRequest{Kind: kind, Key: &key, Series: true})
}

// OccurrenceLeftOut is for a command that has made an occurrence of a paused series due.
func OccurrenceLeftOut(kind, key string) *wire.Next {
	found := say(wire.CauseSeriesPaused, "The series is paused, so this occurrence is left out and never runs.")
	return withWayOut(found, "Later ones run if you resume it.", &wire.KindRequest{Kind: kind, Key: &key, Series: true})
}

// AfterRetry returns what in its own key keeps an action that was retried from running at once, or nil.
func AfterRetry(a action.Action, standing rules.Standing) *wire.Next {
	switch {
	case standing.Postponed:
		return withWayOut(forWindow(a.NextAt), "", nil)
	case standing.Behind:
		return withWayOut(behind(), "To go on sooner, retry or cancel that one.", nil)
	}
	return nil
}

func withWayOut(found *wire.Why, wayOut string, resume *wire.KindRequest) *wire.Next {
	next := &wire.Next{Cause: found.Cause, Text: found.Text, Resume: resume}
	if wayOut != "" {
		next.Text += " " + wayOut
	}
	return next
}
