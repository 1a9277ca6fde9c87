//go:build unix && postgres

package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/test/testpostgres"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/sqltx"
)

func TestOutboxOnPostgres(t *testing.T) {
	t.Parallel()
	newSource := testpostgres.Start(t)
	for name, test := range map[string]func(*testing.T, database){
		"the documented statements schedule and cancel": documentedStatementsWork,
		"rows get the kind's defaults and encryption":   rowsGetDefaultsAndEncryption,
		"no action starts until the database is back":   startsWaitForTheDatabase,
		"failed rows are shown and discarded":           failedRowsAreShownAndDiscarded,
		"a token sees only its kinds' rows":             tokensSeeTheirOwnRows,
		"an advance of fake time relays first":          advanceRelaysFirst,
		"old keys of the inbox are pruned":              inboxIsPruned,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSource(t)
			db := testkit.Must(sql.Open("pgx", source))(t)
			t.Cleanup(func() { testkit.Check(t, db.Close()) })
			test(t, database{t: t, db: db, source: source})
		})
	}
}

type database struct {
	t      *testing.T
	db     *sql.DB
	source string
}

func (d database) env(others ...string) []string {
	return append(others, "UNLESS_OUTBOX_URL="+d.source)
}

func (d database) run(statement string, args ...any) {
	d.t.Helper()
	testkit.Must(d.db.ExecContext(d.t.Context(), statement, args...))(d.t)
}

func (d database) insert(namespace, kind, key, command string, payload []byte, writtenAt time.Time) {
	d.t.Helper()
	d.run(`INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at)
		VALUES ($1, 3, $2, $3, $4, $5, $6)`, namespace, kind, []byte(key), command, payload, writtenAt.UnixMicro())
}

func (d database) awaitCount(rows string, want int) {
	d.t.Helper()
	testkit.Eventually(d.t, fmt.Sprint(rows, " counts ", want), func() bool {
		var got int
		testkit.Check(d.t, d.db.QueryRowContext(d.t.Context(), `SELECT COUNT(*) FROM `+rows).Scan(&got))
		return got == want
	})
}

func documentedStatementsWork(t *testing.T, d database) {
	manual := testkit.Must(os.ReadFile("../../docs/sqltx.md"))(t)
	statements := regexp.MustCompile(`(?s)INSERT INTO unless_outbox .*?;`).FindAllString(string(manual), -1)
	if len(statements) != 2 {
		t.Fatalf("the manual has the statements %q, want a schedule and a cancel", statements)
	}
	schedule, cancel := statements[0], statements[1]
	s := serve(t, d.env(), "--pull", "close")

	d.run(schedule)
	s.awaitState("close", "order-1", action.StateWaiting)
	made := s.timeline("close", "order-1").Actions[0]
	contains(t, fmt.Sprint(made.DueAt.Sub(made.IssuedAt), string(made.Payload)), "30m0s", `{"cents": 4200}`)
	d.run(cancel)
	s.awaitState("close", "order-1", action.StateCancelled)

	// Each of these is one transaction, in which now() stands still.
	for key, order := range map[string]struct {
		statements string
		want       action.State
	}{
		"paid":     {schedule + cancel, action.StateCancelled},
		"reopened": {cancel + schedule, action.StateWaiting},
	} {
		d.run(strings.NewReplacer("order-1", key, "clock_timestamp()", "now()").Replace(order.statements))
		d.awaitCount("unless_outbox", 0)
		s.awaitState("close", key, order.want)
	}
}

func rowsGetDefaultsAndEncryption(t *testing.T, d database) {
	config := writeFile(t, "unless.toml", "[kinds.close]\npull = true\nmode = \"add\"\n")
	keys := "UNLESS_ENCRYPTION_KEYS=k1:" + strings.Repeat("A", 43) + "="
	s := serve(t, d.env(keys), "--config", config)
	d.insert("default", "close", "a", `{"operation":"schedule","after":"1h"}`, []byte(`"diagnosis"`), time.Now())
	d.insert("default", "close", "a", `{"operation":"schedule","after":"2h"}`, nil, time.Now())
	d.awaitCount("unless_outbox", 0)
	for _, made := range s.timeline("close", "a").Actions {
		contains(t, string(made.State), "waiting")
	}
	d.insert("default", "close", "a", `{"operation":"cancel","reason":"diagnosis"}`, nil, time.Now())
	s.awaitState("close", "a", action.StateCancelled)
	_, plain := s.request(http.MethodGet, "/v1/timeline?kind=close&key=a", "")
	contains(t, plain, `"payload":"diagnosis"`, `"reason":"diagnosis"`)

	s.signal(syscall.SIGTERM).expect(0)
	keyless := serve(t, nil, "--data", s.cmd.Dir+"/unless-data")
	_, stored := keyless.request(http.MethodGet, "/v1/timeline?kind=close&key=a", "")
	contains(t, stored, `"encrypted":true`)
	lacks(t, stored, "diagnosis")
}

// The user in the file is refused at first, and a change of the file mends that.
func startsWaitForTheDatabase(t *testing.T, d database) {
	d.run(sqltx.PostgresSchema().Outbox)
	placed := time.Now().Add(-time.Hour)
	d.insert("default", "unless-demo", "paid", `{"operation":"cancel"}`, nil, placed.Add(time.Minute))
	file := writeFile(t, "url", "\uFEFF"+d.source+" user=hush\r\n")
	s := serve(t, nil, "--outbox-url-file", file)
	for _, key := range []string{"paid", "unpaid"} {
		const body = `{"kind":"unless-demo","key":%q,"after":"30m","issued_at":%q}`
		s.post("schedule", fmt.Sprintf(body, key, placed.Format(time.RFC3339)), action.Scheduled)
	}
	health := s.awaitAnswer("/healthz", "the actions that it can cancel wait")
	contains(t, health, "does not know the user")
	lacks(t, health+s.output(), "hush")

	testkit.Check(t, os.WriteFile(file, []byte(d.source), 0o600))
	s.awaitState("unless-demo", "unpaid", action.StateCompleted)
	s.awaitState("unless-demo", "paid", action.StateCancelled)
	s.awaitAnswer("/healthz", `"ok"`)

	testkit.Check(t, os.WriteFile(file, []byte(d.source+" dbname=other"), 0o600))
	s.await("needs a restart")
}

func failedRowsAreShownAndDiscarded(t *testing.T, d database) {
	s := serve(t, d.env())
	d.insert("default", "close", "a", `{"operation":"schedule","after":"1h","grace":60}`, []byte("42"), time.Now())
	d.insert("default", "close", "b\x1b", `{"operation":"cancel","forced":true}`, nil, time.Now())
	d.insert("staging", "close", "c", `{"operation":"cancel"}`, nil, time.Now().Add(-time.Hour))
	d.insert("shared", "close", "d", `{"operation":"cancel"}`, nil, time.Now().Add(time.Hour))
	d.awaitCount("unless_outbox WHERE parked", 2)

	stats := s.do("stats", 0, "Outbox: 0 rows waiting, 2 parked", "an action may run that should not", `1 row of "staging"`)
	lacks(t, stats.output(), "shared")
	list := s.do("outbox list", 0, "row 1, parked: schedule close a", "grace must be a string", "payload: 42", "row 2")
	lacks(t, list.output(), "\x1b")
	_, metrics := s.request(http.MethodGet, "/metrics", "")
	for _, line := range []string{`unless_outbox_parked\{.*\} 2`, `unless_outbox_parked_cancels\{.*\} 1`, `unless_outbox_age_seconds`} {
		if !regexp.MustCompile(line).MatchString(metrics) {
			t.Errorf("the metrics lack %s", line)
		}
	}

	s.do("outbox discard 1", 0, "discarded: row 1")
	s.do("outbox discard 2", 0)
	s.do("outbox discard 2", 3, "not_found")
	s.do("outbox discard 3", 3, "not_found")
	lacks(t, s.do("stats", 0, "0 parked").output(), "parked row,", "parked rows")

	d.run(`INSERT INTO unless_outbox (namespace, format, kind, action_key, command, written_at)
		SELECT 'default', 3, 'close', 'many', '{', 0 FROM generate_series(1, 150)`)
	d.awaitCount("unless_outbox WHERE parked", 150)
	s.do("outbox list", 0, "row 5,", "row 154,")
}

func tokensSeeTheirOwnRows(t *testing.T, d database) {
	config := writeFile(t, "unless.toml", "[tokens.mine]\nsecret = \"limited\"\nroles = [\"admin\"]\nkinds = [\"mine\"]\n")
	s := serve(t, d.env("UNLESS_TOKEN=everything"), "--config", config)
	d.insert("default", "mine", "a", `{"operation":"schedule"}`, nil, time.Now())
	d.insert("default", "theirs", "b", `{"operation":"schedule"}`, nil, time.Now())
	d.insert("theirs", "mine", "c", `{"operation":"cancel"}`, nil, time.Now().Add(-time.Hour))
	d.awaitCount("unless_outbox WHERE parked", 2)

	s.token, s.env = "limited", []string{"UNLESS_SERVER=" + s.url, "UNLESS_TOKEN=limited"}
	stats := s.do("stats --json", 0, `"cause":"outbox"`)
	contains(t, fmt.Sprint("parked ", decoded[wire.Stats](stats).Outbox.Parked), "parked 1")
	lacks(t, stats.output()+s.do("outbox list", 0, "row 1").output(), "theirs")
	s.do("outbox discard 2", 3)
	s.do("outbox discard 1", 0)
	d.awaitCount("unless_outbox WHERE parked AND kind = 'theirs'", 1)
}

func inboxIsPruned(t *testing.T, d database) {
	d.run(sqltx.PostgresSchema().Inbox)
	d.run(`INSERT INTO unless_inbox VALUES ('default', 'old', $1), ('default', 'new', $2)`,
		time.Now().AddDate(0, 0, -31).UnixMicro(), time.Now().AddDate(0, 0, -29).UnixMicro())
	serve(t, d.env())
	d.awaitCount("unless_inbox WHERE business_key = 'old'", 0)
	d.awaitCount("unless_inbox", 1)
}

func advanceRelaysFirst(t *testing.T, d database) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := serve(t, d.env(), "--fake-time", "--fake-time-start", start.Format(time.RFC3339))
	for _, key := range []string{"paid", "unpaid"} {
		d.insert("default", "unless-demo", key, `{"operation":"schedule","after":"30m"}`, nil, start)
	}
	d.insert("default", "unless-demo", "paid", `{"operation":"cancel"}`, nil, start)
	_, answer := s.request(http.MethodPost, "/v1/test/advance", `{"by":"1h"}`)
	contains(t, answer, "2030-01-01T01:00:00Z")
	for key, want := range map[string]string{"paid": "cancelled", "unpaid": "completed"} {
		_, timeline := s.request(http.MethodGet, "/v1/timeline?kind=unless-demo&key="+key, "")
		contains(t, timeline, `"state":"`+want)
	}
}
