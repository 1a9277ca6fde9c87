//go:build postgres

package sqltx_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/unless/unless/internal/test/testkit"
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
	newSource := startPostgres(t)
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
				programs, server := postgresPrograms(t), strings.TrimSuffix(owner.source, " search_path="+schema)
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

// startPostgres runs a throw-away server on a Unix socket until the test ends.
// The function that it returns makes an empty schema, and says how to connect to it.
func startPostgres(t *testing.T) (newSource func(*testing.T) string) {
	// A socket's path must be short, which a test's own folder is not.
	dir := testkit.Must(os.MkdirTemp("", "unless-pg"))(t)
	t.Cleanup(func() { testkit.Check(t, os.RemoveAll(dir)) })
	programs, account := postgresPrograms(t), postgresAccount(t, dir)
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, program), append(args, "-D", filepath.Join(dir, "data"))...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if output, err := command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	var log logBuffer
	server := command("postgres", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off", "-c", "max_connections=400", "-c", "shared_buffers=32MB")
	server.Stderr = &log
	testkit.Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt)
		if err := server.Wait(); err != nil || t.Failed() {
			t.Errorf("the server ended with %v, and logged:\n%s", err, &log)
		}
	})

	source := fmt.Sprintf("host='%s' port=5432 user=postgres dbname=postgres sslmode=disable", dir)
	admin := testkit.Must(sql.Open("pgx", source))(t)
	t.Cleanup(func() { testkit.Check(t, admin.Close()) })
	testkit.Eventually(t, "PostgreSQL answers", func() bool { return admin.PingContext(t.Context()) == nil })
	var schemas atomic.Int64
	return func(t *testing.T) string {
		schema := fmt.Sprint("test_", schemas.Add(1))
		testkit.Must(admin.ExecContext(t.Context(), `CREATE SCHEMA `+schema))(t)
		return source + " search_path=" + schema
	}
}

func postgresPrograms(t *testing.T) (dir string) {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		t.Fatal("PostgreSQL is not installed: there is no initdb in /usr/lib/postgresql/*/bin or on the PATH. On Debian: apt-get install postgresql")
	}
	return filepath.Dir(initdb)
}

// postgresAccount gives the folder to an ordinary user if the test runs as root, which PostgreSQL refuses.
func postgresAccount(t *testing.T, dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account = testkit.Must(user.Lookup("nobody"))(t)
	}
	uid, gid := testkit.Must(strconv.Atoi(account.Uid))(t), testkit.Must(strconv.Atoi(account.Gid))(t)
	testkit.Check(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
