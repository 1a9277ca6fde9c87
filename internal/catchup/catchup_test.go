package catchup

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/unless/unless/internal/health"
)

// wall is the bubble's clock, which a test can set back.
type wall struct{ behind time.Duration }

func (w *wall) Now() time.Time { return time.Now().Add(-w.behind) }

func (*wall) At(time.Time, func()) func() { return nil }

// slowSource takes a second for each round.
type slowSource struct {
	rounds int
	err    error
}

func newGate(clock *wall, source *slowSource) (*Gate, *health.Tracker) {
	tracker := health.New(slog.New(slog.DiscardHandler))
	g := New(clock, tracker)
	g.Add(Source{
		Name:   "the outbox",
		Covers: func(kind string) bool { return kind == "close" },
		CatchUp: func(ctx context.Context) error {
			source.rounds++
			select {
			case <-time.After(time.Second):
				return source.err
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	})
	return g, tracker
}

func TestActionsShareRoundsThatBeganAfterTheyWereDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &slowSource{}
		g, _ := newGate(&wall{}, source)
		start := time.Now()
		var waiting sync.WaitGroup
		for i := range 90 {
			waiting.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Millisecond)
				due := time.Now()
				if through, err := g.Await(t.Context(), "close", due); err != nil || through.Before(due) {
					t.Errorf("an action that was due at %s passed at %s: %v", due, through, err)
				}
			})
		}
		waiting.Wait()
		_, _ = g.Await(t.Context(), "close", start)
		through, _ := g.Await(t.Context(), "other", time.Now())
		if source.rounds != 2 || !through.IsZero() {
			t.Errorf("there were %d rounds, and another kind was read to %s", source.rounds, through)
		}
	})
}

func TestARoundDoesNotVouchForTimesThatComeAgainAfterTheClockIsSetBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, source := &wall{}, &slowSource{}
		g, _ := newGate(clock, source)
		_, _ = g.Await(t.Context(), "close", clock.Now())
		clock.behind = time.Hour
		_, _ = g.Await(t.Context(), "close", clock.Now())
		if source.rounds != 2 {
			t.Errorf("there were %d rounds", source.rounds)
		}
	})
}

func TestASourceThatFailsIsReportedAndAskedOnlyWhileAnActionWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &slowSource{err: errors.New("no route to the database")}
		g, tracker := newGate(&wall{}, source)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if _, err := g.Await(ctx, "close", time.Now()); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the wait ended with %v", err)
		}
		if err := tracker.Err(); err == nil || !strings.Contains(err.Error(), "no route to the database") {
			t.Errorf("health says %v", err)
		}
		synctest.Wait()
		rounds := source.rounds
		time.Sleep(time.Minute)
		if rounds < 2 || source.rounds != rounds {
			t.Errorf("there were %d rounds during the wait, and %d in the end", rounds, source.rounds)
		}
	})
}
