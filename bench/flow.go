package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// flowGap is the time from one schedule to the next, and so from one fire time to the next.
	flowGap = time.Millisecond
	// flowLead is how far ahead each action is scheduled. River is punctual only if that is over 5 seconds.
	flowLead = 6 * time.Second
	// flowInFlight bounds the calls that wait. A system with so many has already missed a fire time.
	flowInFlight = int(flowLead / flowGap)
	// flowLimitMillis is the lateness beyond which actions are counted in a note.
	flowLimitMillis = 250
	// flowPatience is how long after the last fire time a peer that has fallen behind is waited for.
	flowPatience = 15 * time.Second
)

// runFlow schedules at a fixed rate, whatever the answers take, and lets every action run.
// Lateness counts from the planned fire time, so a system that takes schedules slowly gains nothing.
func runFlow(ctx context.Context, sys system, t *trial) error {
	count := int(t.Length / flowGap)
	var start time.Time
	runs := newTally(0, count, func(n int) time.Time { return start.Add(flowLead + time.Duration(n)*flowGap) })
	if err := sys.work(ctx, runs.ran); err != nil {
		return err
	}
	start = time.Now().Add(time.Second)

	patient, stop := context.WithDeadline(ctx, runs.due(count).Add(flowPatience))
	defer stop()
	answeredAt, refusal := scheduleEvenly(patient, sys, runs)
	missing := func() (missing int) {
		for n, at := range answeredAt {
			if !at.IsZero() && runs.ranAt[n].Load() == 0 {
				missing++
			}
		}
		return missing
	}
	// Unless must run all that it has acknowledged, however long that takes.
	if isUnless(t.System) {
		patient = ctx
	}
	for missing() > 0 {
		if sleepUntil(patient, time.Now().Add(250*time.Millisecond)) != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%d actions never ran: %w", missing(), ctx.Err())
	}
	if refusal != nil {
		t.note(flowMissed, "a schedule failed: "+refusal.Error())
	}
	t.recordFlow(runs, answeredAt)
	return t.check(flowP99, runs)
}

// scheduleEvenly returns when each schedule was acknowledged, or zero if it was not, and the first error.
func scheduleEvenly(ctx context.Context, sys system, runs *tally) ([]time.Time, error) {
	answeredAt := make([]time.Time, len(runs.ranAt))
	var calls errgroup.Group
	calls.SetLimit(flowInFlight)
	for n := range answeredAt {
		if sleepUntil(ctx, runs.due(n).Add(-flowLead)) != nil {
			break
		}
		calls.Go(func() error {
			err := sys.schedule(ctx, n, runs.due(n))
			if err == nil {
				answeredAt[n] = time.Now()
			}
			return err
		})
	}
	err := calls.Wait()
	return answeredAt, err
}

// recordFlow takes the lateness of the actions that fell due while others were being scheduled.
// One that has not run counts as late until now.
func (t *trial) recordFlow(runs *tally, answeredAt []time.Time) {
	now, missed, over := time.Now(), 0, 0
	late := make([]time.Duration, len(answeredAt))
	for n, answered := range answeredAt {
		ranAt := runs.ranAt[n].Load()
		late[n] = now.Sub(runs.due(n))
		if ranAt != 0 {
			late[n] = time.Unix(0, ranAt).Sub(runs.due(n))
		}
		if ranAt == 0 || answered.IsZero() || answered.After(runs.due(n)) {
			missed++
		}
		if late[n] > flowLimitMillis*time.Millisecond {
			over++
		}
	}
	t.record(flowMissed, float64(missed))
	latest := slices.Max(late)
	t.record(flowMax, float64(latest)/float64(time.Millisecond))
	if over > 0 {
		t.note(flowMax, fmt.Sprintf("%d of %d were over %d ms late, and the latest was due %s after the first",
			over, len(late), flowLimitMillis, time.Duration(slices.Index(late, latest))*flowGap))
	}
	late = late[:len(late)-int(flowLead/flowGap)]
	slices.Sort(late)
	t.record(flowP50, percentileMillis(late, 50))
	t.record(flowP99, percentileMillis(late, 99))
}
