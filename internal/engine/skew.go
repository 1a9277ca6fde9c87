package engine

import (
	"context"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
)

const (
	// slowSample is the round trip beyond which its middle is a poor guess of when the broker answered.
	slowSample = 500 * time.Millisecond
	// clockNoise is a difference too small to be worth a new correction.
	clockNoise = 20 * time.Millisecond
)

func (m *monitor) correctClock(ctx context.Context, survey broker.Survey, began clock.Reading) {
	trip := survey.Answered.Sub(survey.Asked)
	if trip < 0 || m.system.JumpedSince(began) {
		return
	}
	skew, current := survey.BrokerTime.Sub(survey.Asked.Add(trip/2)), m.system.Correction()
	switch {
	case (skew - current).Abs() <= trip/2+clockNoise:
		skew = current
	case skew.Abs() <= clock.Tolerance:
		skew = 0
	case trip > slowSample:
		skew -= trip / 2 // Rather late than early.
	}
	m.system.Correct(skew, began)
	if skew != current {
		m.ns.Logger.WarnContext(ctx, "this machine's clock is corrected to the broker's", "by", skew.Round(time.Millisecond))
	}
}
