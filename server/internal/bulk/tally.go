package bulk

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

// result is what became of one action or series.
type result struct {
	verdict
	kind, key string
	// action is nil for a series, and after a failure.
	action *wire.Action
	// skips says that the action is an occurrence of a series that goes on.
	skips   bool
	failure string
}

func (t target) result(m match, shown index.Listed, v verdict) result {
	shown.Kind, shown.Key, shown.ID = t.Kind, t.Key, m.ID
	if shown.State == "" {
		shown.State = m.State
	}
	about := wire.ShowAction(shown.Action)
	about.Superseded = shown.Superseded
	skips := shown.SeriesID != "" && !t.endsSeriesOf(shown.Action) && !t.SeriesOver
	return result{verdict: v, kind: t.Kind, key: t.Key, action: &about, skips: skips}
}

// seriesResult takes no cause for a series that ends.
func (t target) seriesResult(cause wire.LeftCause) result {
	v := done(action.Cancelled)
	if cause != "" {
		v = left(cause)
	}
	return result{verdict: v, kind: t.Kind, key: t.Key}
}

// tally counts results. It is safe for concurrent use.
type tally struct {
	each    func(wire.BulkItemLine)
	command wire.BulkCommand

	mu      sync.Mutex
	report  wire.BulkReport
	results int
	left    map[wire.LeftCause]int
}

func newTally(first wire.BulkReport, command wire.BulkCommand) *tally {
	return &tally{report: first, command: command, left: map[wire.LeftCause]int{}}
}

func (t *tally) change(edit func(*wire.BulkReport)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.report)
}

func (t *tally) expect(more int) {
	t.change(func(report *wire.BulkReport) { report.Total += more })
}

func (t *tally) add(r result) {
	t.count(r)
	line := wire.BulkItemLine{
		Type: wire.BulkItem, Kind: r.kind, Key: r.key, Outcome: r.outcome, Cause: r.cause, Error: r.failure,
	}
	// An id that its key does not know has no state to show.
	if r.action != nil && r.action.State == "" {
		line.ID = r.action.ID
	} else {
		line.Action = r.action
	}
	t.each(line)
}

func (t *tally) count(r result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.results++
	report := &t.report
	report.Done = max(report.Done, t.results)
	switch {
	case r.failure != "":
		if report.Errors == 0 {
			report.FirstError = fmt.Sprintf("%s %q: %s", r.kind, r.key, r.failure)
		}
		report.Errors++
	case r.cause != "":
		report.Left++
		t.left[r.cause]++
	case r.action == nil:
		report.Ended++
	case r.outcome == action.Retried:
		report.Retried++
	case r.outcome == action.Cancelled:
		report.Cancelled++
		if r.skips {
			report.Skipped++
		}
	default:
		report.Stopped++
	}
}

func (t *tally) snapshot() wire.BulkReport {
	t.mu.Lock()
	defer t.mu.Unlock()
	report := t.report
	report.Type = wire.BulkProgress
	report.Causes = []wire.BulkLeft{}
	for _, cause := range slices.Sorted(maps.Keys(t.left)) {
		count := t.left[cause]
		report.Causes = append(report.Causes, wire.BulkLeft{Cause: cause, Count: count, Text: t.explain(cause, count)})
	}
	return report
}

func (t *tally) explain(cause wire.LeftCause, count int) string {
	say := func(one, many string) string {
		if count == 1 {
			return "1 " + one
		}
		return fmt.Sprintf("%d %s", count, many)
	}
	switch cause {
	case wire.LeftNeedsForce:
		return say("has fired, and will still run unless it is stopped by force.",
			"have fired, and will still run unless they are stopped by force.")
	case wire.LeftParked:
		return say("has failed for good, and only force clears it away.",
			"have failed for good, and only force clears them away.")
	case wire.LeftLater:
		if t.command == wire.BulkRetry {
			return say("began to match after the count.", "began to match after the count.")
		}
		return say("came after the count or the stamp, and will still run.",
			"came after the count or the stamp, and will still run.")
	case wire.LeftReplaced:
		return say("had been replaced, and its replacement will still run.",
			"had been replaced, and their replacements will still run.")
	case wire.LeftSuperseded:
		return say("is superseded: a later action of its key has started, and a retry would undo that one.",
			"are superseded: later actions of their keys have started, and a retry would undo those.")
	case wire.LeftDeadline:
		return say("is past its deadline, and cannot be retried.", "are past their deadlines, and cannot be retried.")
	case wire.LeftSeriesGoesOn:
		return say("series", "series") + " will still run in the range, at times that were not yet actions. " +
			"Skip each such time on its key, or cancel the key to end its series."
	case wire.LeftEnded:
		return say("had already ended.", "had already ended.")
	default:
		return say("is in a state that the command does not change.", "are in a state that the command does not change.")
	}
}
