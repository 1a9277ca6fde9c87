package sqltx_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// plainRow is a row as another language writes it.
type plainRow struct{ kind, key, command, payload string }

// insert writes rows in one transaction. All have the same written_at, as with PostgreSQL's now().
func (s *shop[Tx]) insert(t *testing.T, p *pool[Tx], rows ...plainRow) {
	t.Helper()
	p.commit(t, func(tx Tx) {
		for _, r := range rows {
			var payload []byte
			if r.payload != "" {
				payload = []byte(r.payload)
			}
			testkit.Check(t, p.exec(t.Context(), tx, `
				INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at)
				VALUES ($1, 3, $2, $3, $4, $5, $6)`,
				s.Scheduler().Namespace(), r.kind, []byte(r.key), r.command, payload, s.Now().UnixMicro()))
		}
	})
}

const (
	plainSchedule = `{"operation": "schedule", "after": "1h"}`
	plainCancel   = `{"operation": "cancel"}`
)

func plainRowCountsFromItsWrite[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p, scheduler.Grace(time.Minute), scheduler.Mode(action.ModeAdd))
	written := s.Now()
	s.insert(t, p,
		plainRow{"close", "a", plainSchedule, `"a"`},
		plainRow{"close", "b", `{"kind": "close", "key": "b", "operation": "schedule", "after": "1h", "grace": "0s"}`, `"b"`})
	repeat := p.copyRows(t)
	s.Advance(10 * time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 2})
	repeat()
	s.relay(t, sqltx.RelayResult{Sent: 2})
	made := onlyAction(t, s.kind, "a")
	equal(t, "the stamp", made.IssuedAt, written.UTC())
	equal(t, "the fire time", made.DueAt, written.Add(time.Hour).UTC())
	s.Advance(50 * time.Minute)
	s.wantRan(t, "b")
	s.Advance(time.Minute)
	s.wantRan(t, "a", "b")
}

func plainRowsOfOneInstantKeepTheirOrder[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	rows := []plainRow{
		{"close", "cancelled", plainSchedule, `"cancelled"`},
		{"close", "cancelled", plainCancel, ""},
		{"close", "replaced", `{"operation": "schedule", "after": "2h"}`, `"first"`},
		{"close", "replaced", plainSchedule, `"second"`},
		{"close", "again", plainCancel, ""},
	}
	// The cancel and the schedule after it are in different batches.
	for i := range 200 {
		rows = append(rows, plainRow{"close", fmt.Sprint(i), plainCancel, ""})
	}
	s.insert(t, p, append(rows, plainRow{"close", "again", plainSchedule, `"again"`})...)
	s.relay(t, sqltx.RelayResult{Sent: 206})
	s.Advance(3 * time.Hour)
	s.wantRan(t, "second", "again")
}

func plainCancelAllCoversOnlyEarlierRows[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	const tagged = `{"operation": "schedule", "after": "1h", "tags": ["x"]}`
	s.insert(t, p,
		plainRow{"close", "before", tagged, `"before"`},
		plainRow{"", "", `{"operation": "cancel_all", "tag": "x", "kind": "close"}`, ""},
		plainRow{"close", "after", tagged, `"after"`})
	s.relay(t, sqltx.RelayResult{Sent: 3})
	s.Advance(2 * time.Hour)
	s.wantRan(t, "after")
}

func badPlainRowsAreParked[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	bad := []struct{ command, payload, cause string }{
		{`{"operation": "schedule", "after": "1h", "grace": 60}`, "", `grace must be a string such as "90s"`},
		{`{"operation": "schedule", "after": "60"}`, "", "is not a duration"},
		{`{"operation": "schedule", "due_at": "2030-01-01T00:00:00Z"}`, "", `"due_at" is an unknown field`},
		{`{"operation": "schedule", "at": "2030-01-01 00:00:00"}`, "", "at must be an RFC 3339 time with a zone"},
		{`{"operation": "schedule"}`, "", "at or after is needed"},
		{`{"operation": "schedule", "after": "1h", "after": "2h"}`, "", "after is given twice"},
		{`{"operation": "schedule", "after": "1h", "mode": "keep"}`, "", "mode keep depends on the time of arrival"},
		{`{"operation": "schedule", "after": "1h", "payload": 1}`, "", "payload must be in the column payload"},
		{`{"operation": "schedule", "after": "1h", "key": "b"}`, "", "differs from the column action_key"},
		{`{"operation": "schedule", "after": "1h", "kind": "b"}`, "", "differs from the column kind"},
		{`{"operation": "schedule", "cron": "0 15 10 ? * 6L"}`, "", "cron"},
		{plainSchedule, `"\ud800"`, "payload is not valid Unicode"},
		{`{"operation": "cancel", "id": ""}`, "", "id must not be empty"},
		{`{"operation": "cancel", "operation": "erase"}`, "", "operation is given twice"},
		{plainCancel, "1", "payload is only for a schedule"},
		{`{"operation": "skip"}`, "", "at is missing"},
		{`{"operation": "cancel_all", "tag": "x"}`, "", "must be empty columns"},
		{`{"operation": "cancel_all", "wait": true}`, "", "wait cannot go in an outbox"},
		{`{"after": "1h"}`, "", "operation is missing"},
		{`[]`, "", "command must be a JSON object"},
	}
	for _, r := range bad {
		s.insert(t, p, plainRow{"close", "a", r.command, r.payload})
	}
	s.relay(t, sqltx.RelayResult{Parked: len(bad)})
	for i, problem := range testkit.Must(s.outbox.Problems(t.Context(), 0))(t) {
		contains(t, problem.LastError, bad[i].cause)
		equal(t, "the command", problem.Command, bad[i].command)
	}
	contains(t, s.log.String(), "an action may run that should not")
}

func writtenAtInAnotherUnitIsParked[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	s.insert(t, p, plainRow{"close", "a", plainCancel, ""}, plainRow{"close", "b", plainCancel, ""})
	p.run(t, `UPDATE unless_outbox SET written_at = CASE seq WHEN 1 THEN written_at / 1000 ELSE written_at * 1000 END`)
	s.relay(t, sqltx.RelayResult{Parked: 2})
	equal(t, "rows that say why", p.count(t, "unless_outbox WHERE problem LIKE '%Unix microseconds%'"), 2)
}

func erasesReachWhatIsInACommand[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	s.insert(t, p,
		plainRow{"close", "a", `{"operation": "schedule", "after": "1h", "payload": "secret"}`, ""},
		plainRow{"", "", `{"operation": "schedule", "kind": "close", "key": "a", "after": "1h", "payload": "secret"}`, ""},
		plainRow{"close", "b", `{"operation": "schedule", "after": 5, "tags": ["x"], "payload": "secret"}`, ""},
		plainRow{"close", "c", `{"operation": "schedule", "after": 5, "tags": ["y"], "payload": "kept"}`, ""})
	s.Advance(time.Second)
	s.insert(t, p,
		plainRow{"close", "a", `{"operation": "erase"}`, ""},
		plainRow{"", "", `{"operation": "erase_all", "tag": "x"}`, ""})
	testkit.Must(s.outbox.Relay(t.Context()))(t)
	equal(t, "rows with the erased data", p.count(t, "unless_outbox WHERE command LIKE '%secret%'"), 0)
	equal(t, "other rows", p.count(t, "unless_outbox WHERE command LIKE '%kept%'"), 1)
}

func goWritesTheJSONOfTheAPI[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	stamp := s.Now().UTC()
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "a", "a", scheduler.After(time.Hour), scheduler.ID("one"), scheduler.Grace(time.Minute))
	})
	var got string
	testkit.Check(t, p.admin.QueryRowContext(t.Context(), `SELECT command FROM unless_outbox`).Scan(&got))
	equal(t, "the command", got, fmt.Sprintf(`{"at":%q,"give_up_after":"0s","grace":"1m","id":"one","issued_at":%q,`+
		`"max_wait":"0s","mode":"replace","operation":"schedule","priority":"normal","start_within":"0s","window":""}`,
		stamp.Add(time.Hour).Format(time.RFC3339Nano), stamp.Format(time.RFC3339Nano)))
}

func fireTimeMayBeDecadesAhead[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShop(t, p)
	far := s.Now().AddDate(30, 0, 0)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "single", "", scheduler.At(far))
		s.schedule(t, tx, "series", "", scheduler.EveryMonths(1, scheduler.From(far)))
		testkit.Must(s.inTx.Skip(t.Context(), tx, "series", far))(t)
	})
	s.relay(t, sqltx.RelayResult{Sent: 3})
}
