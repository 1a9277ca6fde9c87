package crash

import (
	"fmt"
	"testing"
	"time"
)

const anchor = "next-year"

// commander is a node, or a server.
type commander interface {
	schedule(key, payload string, after time.Duration)
	cancel(key string)
	awaitForgotten(keys []string)
}

// cancelInWaves leaves a log on which a broker that deletes records one by one brings some back after a kill.
// A wave is over a block long, so its cancels lie in a later block than most of its schedules. The block in which it
// begins holds the tombstones of the wave before, so its file stays, and its last record gets no tombstone.
func cancelInWaves(p commander) (cancelled []string) {
	p.schedule(anchor, anchor, year)
	for wave := range 3 {
		keys := keysOf(fmt.Sprint("wave", wave), 40)
		for _, key := range keys {
			p.schedule(key, payloadOf(key, largePayload), time.Hour)
		}
		for _, key := range keys {
			p.cancel(key)
		}
		p.awaitForgotten(keys)
		cancelled = append(cancelled, keys...)
	}
	return cancelled
}

// wantCancelsFinal kills the node at once, and its successor when it has cut the payloads off.
func wantCancelsFinal(t *testing.T, p *process, config nodeConfig, cancelled []string) {
	t.Helper()
	p.kill()
	p = start(t, config)
	p.wantForgotten(cancelled)

	connect(t, p.url).awaitSmallLog()
	p.kill()
	p = start(t, config)
	p.wantForgotten(cancelled)
	connect(t, p.url).wantWaiting(anchor, anchor)
}

func TestAForgottenCancelOutlastsAKill(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Second}
	p := start(t, config)
	wantCancelsFinal(t, p, config, cancelInWaves(p))
}
