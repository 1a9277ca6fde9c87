//go:build fault

package crash

import (
	"testing"
	"time"
)

// With a steady flow, every block mixes schedules, cancels of earlier ones, and what retention writes.
func TestForgottenCancelsOfASteadyFlowOutlastAKill(t *testing.T) {
	t.Parallel()
	const (
		apart       = 200 * time.Millisecond
		cancelAfter = int(3 * time.Second / apart)
	)
	config := nodeConfig{Dir: t.TempDir(), Retention: 2 * time.Second}
	p := start(t, config)
	p.schedule(anchor, anchor, year)
	keys := keysOf("order", 110)
	pace := time.NewTicker(apart)
	defer pace.Stop()
	for i := range len(keys) + cancelAfter {
		if <-pace.C; i < len(keys) {
			p.schedule(keys[i], payloadOf(keys[i], largePayload), time.Hour)
		}
		if i >= cancelAfter {
			p.cancel(keys[i-cancelAfter])
		}
	}
	p.awaitForgotten(keys)
	wantCancelsFinal(t, p, config, keys)
}
