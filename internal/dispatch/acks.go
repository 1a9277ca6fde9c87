package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	ackCheckEvery = time.Second
	// ackTroubleLife outlasts the gap between two checks while acks fail, since each refused ack brings another delivery.
	ackTroubleLife = 3 * ackWait
)

// checkAcks finds out whether acks reach the broker. An ack gets no answer, so from time to
// time a progress report follows one as a request. That changes nothing once the ack has arrived.
func (w *Worker) checkAcks(ctx context.Context) {
	report := func(err error) { w.Namespace.Health.ReportFor(ctx, ackTroubleLife, health.Acks, "the worker", err) }
	defer report(nil)
	for failures := 0; ctx.Err() == nil; _ = retry.Pause(ctx, ackCheckEvery) {
		var subject string
		select {
		case subject = <-w.ackSamples:
		case <-ctx.Done():
			return
		}
		brief, cancel := context.WithTimeout(ctx, retry.Patience)
		_, err := w.JS.Conn().RequestWithContext(brief, subject, []byte("+WPI"))
		cancel()
		if err == nil || ctx.Err() != nil || !w.JS.Conn().IsConnected() {
			failures = 0
			report(nil)
			continue
		}
		failures++
		// An election, or a consumer that was made anew, explains a failure or two.
		if refusal := w.Namespace.Refusal("$JS.ACK."); refusal != nil || failures >= failuresToReport {
			report(fmt.Errorf("the broker does not take acks on $JS.ACK.>, so due actions are delivered again and again: %w", cmp.Or(refusal, err)))
		}
	}
}
