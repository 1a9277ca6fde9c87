//go:build postgres

package sqltx_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/test/testpostgres"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
	"github.com/unless/unless/sqltx/pgxtx"
)

func init() {
	victims[postgresBackend().name] = victim(postgresBackend())
	victims[nativeBackend().name] = victim(nativeBackend())
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	newSource := testpostgres.Start(t)
	t.Run("sql", func(t *testing.T) { postgresSuite(t, postgresBackend(), newSource) })
	t.Run("pgx", func(t *testing.T) { postgresSuite(t, nativeBackend(), newSource) })
}

func postgresSuite[Tx any](t *testing.T, b backend[Tx], newSource func(*testing.T) string) {
	suite(t, b, newSource)

	t.Run("a row that commits after later rows is sent", func(t *testing.T) {
		p := connect(t, b, newSource(t))
		s := newShop(t, p)
		p.commit(t, func(slow Tx) {
			s.schedule(t, slow, "cancelled", "cancelled", scheduler.After(time.Hour))
			s.schedule(t, slow, "slow", "slow", scheduler.After(time.Hour))
			p.commit(t, func(quick Tx) { s.cancel(t, quick, "cancelled") })
			s.relay(t, sqltx.RelayResult{Sent: 1})
		})
		s.relay(t, sqltx.RelayResult{Sent: 2})
		s.Advance(time.Hour)
		s.wantRan(t, "slow")
	})

	t.Run("an effect that hides an SQL error does not count", func(t *testing.T) {
		p := connect(t, b, newSource(t))
		inbox := newInbox(t, p, schedulertest.New(t, schedulertest.Config{}).Scheduler(), sqltx.InboxConfig{})
		first, err := inbox.Once(t.Context(), "a", func(ctx context.Context, tx Tx) error {
			_ = p.exec(ctx, tx, `SELECT 1/0`)
			return nil
		})
		contains(t, fmt.Sprint(first, err), "false", "rollback")
	})

	t.Run("a role that may not make tables uses those of a migration or a dump", func(t *testing.T) {
		for name, fill := range map[string]func(*pool[Tx], string){
			"migration": func(owner *pool[Tx], _ string) { owner.migrate(t, owner.schema()) },
			"dump": func(owner *pool[Tx], schema string) {
				newInbox(t, owner, newShop(t, owner).Scheduler(), sqltx.InboxConfig{})
				programs, server := testpostgres.Programs(t), strings.TrimSuffix(owner.source, " search_path="+schema)
				dump := exec.CommandContext(t.Context(), filepath.Join(programs, "pg_dump"), "--schema-only", "--schema", schema, server)
				restore := exec.CommandContext(t.Context(), filepath.Join(programs, "psql"), "--no-psqlrc", "--set", "ON_ERROR_STOP=1", server)
				restore.Stdin = bytes.NewReader(testkit.Must(dump.Output())(t))
				owner.run(t, `DROP SCHEMA `+schema+` CASCADE`)
				testkit.Check(t, restore.Run())
				equal(t, "stored formats", owner.count(t, "unless_format"), 0)
			},
		} {
			owner, role := connect(t, b, newSource(t)), name+"_"+b.name
			_, schema, _ := strings.Cut(owner.source, "search_path=")
			fill(owner, schema)
			owner.run(t, `CREATE ROLE `+role+` LOGIN`)
			owner.run(t, `GRANT USAGE ON SCHEMA `+schema+` TO `+role)
			owner.run(t, `GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA `+schema+` TO `+role)
			p := testkit.Must(b.open(t.Context(), owner.source+" user="+role))(t)
			t.Cleanup(func() { testkit.Check(t, p.close()) })
			useBothTables(t, p)
		}
	})

	t.Run("tables that exist need no right to make them", func(t *testing.T) {
		source := newSource(t)
		owner := connect(t, b, source)
		s := newShop(t, owner)
		role := "service_" + b.name
		owner.run(t, `CREATE ROLE `+role+` LOGIN`)
		owner.run(t, `GRANT SELECT ON unless_format TO `+role)
		owner.run(t, `GRANT SELECT, INSERT, UPDATE, DELETE ON unless_outbox TO `+role)
		var schema string
		testkit.Check(t, owner.admin.QueryRowContext(t.Context(), `SELECT current_schema()`).Scan(&schema))
		owner.run(t, `GRANT USAGE ON SCHEMA `+schema+` TO `+role)

		p := testkit.Must(b.open(t.Context(), source+" user="+role))(t)
		t.Cleanup(func() { testkit.Check(t, p.close()) })
		s.outbox, _, s.inTx = openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{})
		p.commit(t, func(tx Tx) { s.schedule(t, tx, "a", "a", scheduler.After(0)) })
		s.relay(t, sqltx.RelayResult{Sent: 1})
		contains(t, fmt.Sprint(errorOf(sqltx.NewInbox(t.Context(), s.Scheduler(), p.database, sqltx.InboxConfig{}))), "unless_inbox", "permission denied")
	})
}

func postgresBackend() backend[*sql.Tx] { return standardBackend("pgx", sqltx.Postgres) }

func nativeBackend() backend[pgx.Tx] {
	return backend[pgx.Tx]{"native", func(ctx context.Context, source string) (*pool[pgx.Tx], error) {
		native, err := pgxpool.New(context.WithoutCancel(ctx), fmt.Sprint(source, " pool_max_conns=", poolSize))
		if err != nil {
			return nil, err
		}
		admin := stdlib.OpenDBFromPool(native)
		return &pool[pgx.Tx]{
			database: pgxtx.Postgres(native), admin: admin,
			close: func() error { defer native.Close(); return admin.Close() },
			begin: func(ctx context.Context) (pgx.Tx, func() error, func() error, error) {
				tx, err := native.Begin(ctx)
				return tx, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }, err
			},
			exec: func(ctx context.Context, tx pgx.Tx, statement string, args ...any) error {
				return errorOf(tx.Exec(ctx, statement, args...))
			},
		}, nil
	}}
}
