// Package faketime moves a fake clock from one moment at which something falls due to the next, and waits at each
// until all has run. Package schedulertest and `unless serve --fake-time` share it.
package faketime

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/engine"
)

const (
	// Timers are kept in Unix nanoseconds, which end in 2262.
	firstYear, lastYear = 1970, 2261
	defaultPatience     = 30 * time.Second
)

// DefaultStart is where a fake clock begins unless a test chooses.
func DefaultStart() time.Time { return time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC) }

// CheckYear refuses a time that the clock cannot show.
func CheckYear(at time.Time) error {
	if year := at.UTC().Year(); year < firstYear || year > lastYear {
		return fmt.Errorf("the clock must stay between the years %d and %d, not %d", firstYear, lastYear, year)
	}
	return nil
}

// World is all that must be idle before the clock moves.
type World struct {
	Time *engine.FakeTime
	// Running has the engines that are in Run. Namespaces has one engine of each namespace, which may have stopped.
	Running, Namespaces []*engine.Engine
	// Parts wait for whatever else can give commands.
	Parts []func(context.Context) error
	// Workers has the kinds that a worker is known to pull.
	Workers []string
	// NeedsSources makes the clock wait for a source that cannot be read. Otherwise only its kinds do.
	NeedsSources bool
	// Patience is how long, in real time, the world may be busy at one moment of fake time. The default is 30 seconds.
	Patience time.Duration
}

// BusyError says that the world did not come to rest. The clock stays at that moment.
type BusyError struct {
	Patience time.Duration
	At       time.Time
	Cause    string
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("still busy after %s at fake time %s; %s", e.Patience, e.At.Format(time.RFC3339Nano), e.Cause)
}

// advance is one call of [World.Advance].
type advance struct {
	World
	// unclaimedSince has the real time at which each kind was first found with due actions and no claim.
	unclaimedSince map[dispatch.PulledKind]time.Time
	// unclaimed has the kinds that were so at the last look.
	unclaimed []dispatch.PulledKind
	// awaited says what the last look was waiting for, if that is known.
	awaited string
}

// Advance moves the clock to the target, and returns once all that is due has run.
// It names the kinds whose due actions it has left waiting, as no worker pulls them.
func (w World) Advance(ctx context.Context, target time.Time) (unclaimed []string, err error) {
	w.Patience = cmp.Or(w.Patience, defaultPatience)
	a := &advance{World: w, unclaimedSince: map[dispatch.PulledKind]time.Time{}}
	for {
		next, err := a.settle(ctx)
		if err != nil {
			return nil, err
		}
		switch {
		case w.Time.Now().Before(target):
			w.Time.Set(clock.Sooner(next, target))
		case next.After(target) && next.Sub(target) <= w.Time.Lead():
			// It would be due by now, had its stamp not run ahead of the clock.
			w.Time.Set(next)
		default:
			return a.unclaimedNames(), nil
		}
	}
}
