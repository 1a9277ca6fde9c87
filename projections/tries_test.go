package projections

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallThatHangsIsTriedAgainAndASlowOneGetsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took []time.Duration
		slow := func(ctx context.Context) error {
			began := time.Now()
			defer func() { took = append(took, time.Since(began)) }()
			select {
			case <-time.After(3 * time.Minute):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := keepTrying(t.Context(), slow, func(time.Duration, error) {})
		if err != nil || !slices.Equal(took, []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute}) {
			t.Errorf("the tries took %v, and ended with %v", took, err)
		}
	})
}
