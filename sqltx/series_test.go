package sqltx_test

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

func (s *shop[Tx]) skip(t *testing.T, tx Tx, key string, at time.Time) sqltx.Receipt {
	t.Helper()
	return testkit.Must(s.inTx.Skip(t.Context(), tx, key, at))(t)
}

// copyRows saves the outbox, and returns a function that puts those rows back, as if a relay had died before deleting them.
func (p *pool[Tx]) copyRows(t *testing.T) (restore func()) {
	p.run(t, `CREATE TABLE copy AS SELECT * FROM unless_outbox`)
	return func() { p.run(t, insertCopy+` ORDER BY seq`) }
}

func seriesThroughTheOutbox[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Mode(action.ModeKeep))
	began := s.Now()
	p.commit(t, func(tx Tx) {
		receipt := s.schedule(t, tx, "a", "a", scheduler.Every(time.Hour), scheduler.IssuedAt(began))
		equal(t, "the series' receipt", receipt, sqltx.Receipt{IssuedAt: began})
		equal(t, "the skip's instant", s.skip(t, tx, "a", began.Add(2*time.Hour)).DueAt, began.Add(2*time.Hour))
		refused(t, "at", errorOf(s.inTx.Skip(t.Context(), tx, "a", time.Time{})))
		refused(t, "id", errorOf(s.inTx.Schedule(t.Context(), tx, "a", "a", scheduler.Every(time.Hour), scheduler.ID("x"))))
		refused(t, "cron", errorOf(s.inTx.Schedule(t.Context(), tx, "a", "a", scheduler.Cron("often"))))
	})
	repeat := p.copyRows(t)
	s.Advance(10 * time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(50 * time.Minute)
	s.wantRan(t, "a")

	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	s.Advance(time.Hour)
	s.wantRan(t, "a")
	s.Advance(time.Hour)
	s.wantRan(t, "a", "a")

	p.commit(t, func(tx Tx) { s.cancel(t, tx, "a") })
	repeat()
	equal(t, "rows sent", testkit.Must(s.outbox.Relay(t.Context()))(t).Sent, 3)
	s.Advance(3 * time.Hour)
	s.wantRan(t, "a", "a")
}

func overdueSeriesWaits[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	hourly := scheduler.Every(time.Hour)
	first := s.Now().Add(time.Hour)
	p.commit(t, func(tx Tx) {
		for _, key := range []string{"cancelled", "skipped", "replaced", "redeclared"} {
			s.schedule(t, tx, key, key, hourly)
		}
		s.schedule(t, tx, "changed", "before the change", scheduler.Every(24*time.Hour, scheduler.From(s.Now())))
	})
	s.Advance(45 * time.Minute)
	p.commit(t, func(tx Tx) {
		s.cancel(t, tx, "cancelled")
		s.skip(t, tx, "skipped", first)
		s.schedule(t, tx, "replaced", "replacement", hourly)
		s.schedule(t, tx, "redeclared", "redeclared", hourly)
		s.schedule(t, tx, "changed", "after the change", scheduler.Every(24*time.Hour))
	})
	s.Advance(30 * time.Minute)

	// The later rows are held back, as if the relay had died just before them.
	p.run(t, `UPDATE unless_outbox SET retry_at = $1 WHERE seq > 5`, s.Now().Add(time.Second).UnixMicro())
	s.relay(t, sqltx.RelayResult{Sent: 5})
	s.Advance(time.Second)
	s.wantRan(t, "before the change", "redeclared", "replacement")
	s.relay(t, sqltx.RelayResult{Sent: 5})
	s.Advance(45 * time.Minute)
	s.wantRan(t, "before the change", "redeclared", "redeclared", "replacement", "replacement", "skipped")
}

func (s *shop[Tx]) seriesOf(t *testing.T, key string) action.Series {
	t.Helper()
	return testkit.Must(s.kind.Timeline(t.Context(), key))(t).Series
}

func seriesKeepsItsZoneAndTimes[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	from := time.Date(2030, time.March, 1, 0, 0, 0, 0, testkit.Must(time.LoadLocation("Europe/Berlin"))(t))
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "old price", scheduler.EveryMonths(1, scheduler.From(from))) })
	s.Advance(time.Hour)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "new price", scheduler.EveryMonths(1)) })
	s.relay(t, sqltx.RelayResult{Sent: 2})
	series := s.seriesOf(t, "a")
	equal(t, "the zone", series.TimeZone, "Europe/Berlin")
	equal(t, "the next fire time", series.NextDueAt, from.UTC())
	equal(t, "the policy", series.CatchUp, action.CatchUpAll)
}

func oldSeriesRowKeepsItsMeaning[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "a", scheduler.Cron("0 15 10 ? * SATL")) })
	old := `{"operation":"schedule","issued_at":"` + s.Now().Format(time.RFC3339Nano) + `","recurrence":{"cron":"0 15 10 ? * 6L"}}`
	p.run(t, `UPDATE unless_outbox SET format = 2, command = $1`, old)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	series := s.seriesOf(t, "a")
	equal(t, "the day", series.NextDueAt.Weekday(), time.Saturday)
	equal(t, "the policy", series.CatchUp, action.CatchUpLatest)
}

func finishedSeriesIsParked[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "once", "once", scheduler.Every(time.Hour, scheduler.Until(s.Now().Add(time.Hour))))
	})
	repeat := p.copyRows(t)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "never", "never", scheduler.Every(time.Hour, scheduler.Until(s.Now().Add(time.Minute))))
	})
	s.relay(t, sqltx.RelayResult{Sent: 1, Parked: 1})
	contains(t, testkit.Must(s.outbox.Problems(t.Context(), 0))(t)[0].LastError, "no occurrence left")

	// The repeat of one that has finished is neither a problem nor a restart.
	s.Advance(2 * time.Hour)
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(2 * time.Hour)
	s.wantRan(t, "once")
}

func unknownZoneIsTriedAgain[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "a", scheduler.Cron("0 14 * * *", scheduler.TimeZone("Europe/Berlin")))
	})
	p.run(t, `UPDATE unless_outbox SET command = replace(command, 'Berlin', 'Atlantis')`)
	s.relay(t, sqltx.RelayResult{Failed: 1})
	p.run(t, `UPDATE unless_outbox SET command = replace(command, 'Atlantis', 'Berlin')`)
	s.Advance(time.Second)
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "a")
}

func missedSkipIsReported[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	first := s.Now().Add(time.Hour)
	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "a", scheduler.Every(time.Hour)) })
	s.relay(t, sqltx.RelayResult{Sent: 1})
	p.commit(t, func(tx Tx) { s.skip(t, tx, "a", first); s.skip(t, tx, "a", first.Add(30*time.Minute)) })
	s.Advance(time.Hour)
	s.relay(t, sqltx.RelayResult{Sent: 2, TooLate: 1})
	s.wantRan(t, "a")
	contains(t, s.log.String(), "a skip from the outbox came too late", "names no occurrence", " at=2030-01-01T13:30")
}

func eraseTakesSeriesAndSkips[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	first := s.Now().Add(time.Hour)
	hourly := scheduler.Every(time.Hour, scheduler.From(first))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "series", hourly)
		s.schedule(t, tx, "a", "debounce", scheduler.After(time.Minute), scheduler.Mode(action.ModeDebounce))
		s.skip(t, tx, "a", first)
	})
	repeat := p.copyRows(t)
	p.commit(t, func(tx Tx) { testkit.Must(s.inTx.Erase(t.Context(), tx, "a"))(t) })
	s.relay(t, sqltx.RelayResult{Sent: 2, Dropped: 2})
	repeat()
	s.relay(t, sqltx.RelayResult{Dropped: 3})

	p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "new", hourly) })
	s.relay(t, sqltx.RelayResult{Sent: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "new")
}
