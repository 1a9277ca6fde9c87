package engine

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
)

const (
	// A survey is repeated when it is this old: while commands come, while Run is
	// idle, and while something is wrong.
	busySurveyAge   = time.Second
	idleSurveyAge   = 10 * time.Second
	urgentSurveyAge = 100 * time.Millisecond
	// trustedShare divides the storage limit to give what may be scheduled on the word
	// of one survey. Other processes write too, and an idle one's survey may be hours old.
	trustedShare = 32
)

// monitor keeps what this process knows of the broker's clock and free storage
// up to date. It needs no goroutine in a process that only gives commands.
type monitor struct {
	ns   *broker.Namespace
	conn *nats.Conn
	// system is nil if the clock is not the machine's.
	system *clock.System
	born   time.Time

	// turn is held during a survey.
	turn chan struct{}
	// soundAt is when the last successful survey began. The turn guards it.
	soundAt time.Time
	// surveyedAt counts from born.
	surveyedAt atomic.Int64
	// reserved sums the bytes of all schedules so far, and answered of those that are
	// over. A survey may not see the rest. Reserved may grow to trusted
	// before the next survey, and to ceiling at all.
	reserved, answered, trusted, ceiling atomic.Int64
	limit, triggerRoom                   atomic.Int64
	// written sums the bytes of all this process's records. writtenAtSurvey is its count when the last survey began,
	// even one that failed, so that a broker which cannot be surveyed does not hold up every write.
	written, writtenAtSurvey atomic.Int64
	allowance                atomic.Pointer[allowance]
}

func newMonitor(ctx context.Context, ns *broker.Namespace, conn *nats.Conn, clk clock.Clock) (*monitor, error) {
	m := &monitor{ns: ns, conn: conn, born: time.Now(), turn: make(chan struct{}, 1)}
	m.system, _ = clk.(*clock.System)
	return m, retry.Do(ctx, m.survey)
}

func (m *monitor) run(ctx context.Context) error {
	ticker := time.NewTicker(busySurveyAge / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		if m.conn.IsClosed() {
			return nats.ErrConnectionClosed
		}
		if m.age() > idleSurveyAge || m.clockJumped() {
			_ = m.refresh(ctx, urgentSurveyAge)
		}
	}
}

// beforeCommand waits for a survey only if the clock cannot be trusted without one.
func (m *monitor) beforeCommand(ctx context.Context) {
	if m.clockJumped() {
		_ = retry.Do(ctx, func(ctx context.Context) error { return m.refresh(ctx, 0) })
		return
	}
	m.surveyInBackground(ctx)
}

func (m *monitor) surveyInBackground(ctx context.Context) {
	if m.age() < busySurveyAge {
		return
	}
	select {
	case m.turn <- struct{}{}:
		go func() {
			defer func() { <-m.turn }()
			_ = m.survey(context.WithoutCancel(ctx))
		}()
	default:
	}
}

func (m *monitor) age() time.Duration { return time.Since(m.born) - time.Duration(m.surveyedAt.Load()) }

func (m *monitor) clockJumped() bool { return m.system != nil && m.system.Jumped() }

// refresh surveys, unless a survey began at most maxAge before the call. So callers that wait together share one.
func (m *monitor) refresh(ctx context.Context, maxAge time.Duration) error {
	oldest := time.Now().Add(-maxAge)
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.soundAt.After(oldest) {
		return nil
	}
	return m.survey(ctx)
}

func (m *monitor) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	defer func() { m.surveyedAt.Store(int64(time.Since(m.born))) }()
	now := time.Now
	if m.system != nil {
		now = m.system.Uncorrected
	}
	answered, began := m.answered.Load(), clock.Reading{Wall: now(), Monotonic: time.Now()}
	written := m.written.Load()
	defer m.writtenAtSurvey.Store(written)
	survey, err := m.ns.Survey(ctx, now)
	if err != nil {
		return err
	}
	m.allowance.Store(&allowance{rooms: survey.RoomFor, limit: survey.Limit, taken: survey.Taken, written: written})
	m.ceiling.Store(answered + min(survey.Room, math.MaxInt64-answered))
	m.trusted.Store(math.MaxInt64)
	if survey.Limit > 0 {
		m.trusted.Store(m.reserved.Load() + survey.Limit/trustedShare)
	}
	m.limit.Store(survey.Limit)
	if survey.Cluster != nil {
		m.reportCopies(ctx, survey.Cluster)
	}
	m.triggerRoom.Store(survey.TriggerRoom)
	m.soundAt = began.Monotonic
	if m.system != nil {
		m.correctClock(ctx, survey, began)
	}
	return nil
}

func (m *monitor) reportCopies(ctx context.Context, cluster *broker.Cluster) {
	m.ns.Health.Report(ctx, health.Copies, "cluster", cluster.CheckCopies())
	if err := cluster.CheckNodes(); err == nil || !cluster.NewLeader {
		m.ns.Health.Report(ctx, health.Node, "cluster", err)
	}
}
