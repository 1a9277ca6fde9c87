package faketime

import (
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/internal/dispatch"
)

// Nothing tells a worker that is about to claim from one that does not exist, so due actions wait for a while in
// real time. No such time passes while a claim is waiting, or nothing is due.
const (
	// firstClaimWait is for a worker that may have just been started.
	firstClaimWait = 2 * time.Second
	// nextClaimWait is for a worker that has had an answer, and has not hung up since.
	nextClaimWait = 5 * time.Second
)

// awaitsClaim reports whether a worker may yet come for due actions.
func (a *advance) awaitsClaim() (awaits bool) {
	a.unclaimed = a.findUnclaimed()
	for _, kind := range a.unclaimed {
		if a.unclaimedSince[kind].IsZero() {
			a.unclaimedSince[kind] = time.Now()
		}
		starting := time.Since(a.unclaimedSince[kind]) < firstClaimWait
		returning := time.Since(a.Time.Watch.HeardAt(kind)) < nextClaimWait
		if starting || returning || slices.Contains(a.Workers, kind.Name) {
			a.awaited = fmt.Sprintf("no worker has claimed the due actions of the kind %s; is it running?", kind.Name)
			awaits = true
		}
	}
	return awaits
}

// findUnclaimed lists the kinds that have due actions, and no claim that waits in any process.
func (a *advance) findUnclaimed() (unclaimed []dispatch.PulledKind) {
	claiming := map[dispatch.PulledKind]bool{}
	for _, e := range a.Running {
		for _, demand := range e.Worker.Demands() {
			claiming[demand.Kind] = claiming[demand.Kind] || demand.Claiming
			if demand.Due {
				unclaimed = append(unclaimed, demand.Kind)
			}
		}
	}
	return slices.DeleteFunc(unclaimed, func(kind dispatch.PulledKind) bool { return claiming[kind] })
}

func (a *advance) unclaimedNames() []string {
	names := []string{}
	for _, kind := range a.unclaimed {
		names = append(names, kind.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
