//go:build postgres

// Package testpostgres starts a real PostgreSQL for a test.
package testpostgres

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".

	"github.com/unless/unless/internal/test/testkit"
)

// Start runs a throw-away server on a Unix socket until the test ends.
// The function that it returns makes an empty schema, and says how to connect to it.
func Start(t *testing.T) (newSource func(*testing.T) string) {
	// A socket's path must be short, which a test's own folder is not.
	dir := testkit.Must(os.MkdirTemp("", "unless-pg"))(t)
	t.Cleanup(func() { testkit.Check(t, os.RemoveAll(dir)) })
	programs, account := Programs(t), accountFor(t, dir)
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, program), append(args, "-D", filepath.Join(dir, "data"))...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if output, err := command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	var log bytes.Buffer // It is read only after the server has ended.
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

// Programs returns the folder of PostgreSQL's programs.
func Programs(t *testing.T) (dir string) {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		t.Fatal("PostgreSQL is not installed: there is no initdb in /usr/lib/postgresql/*/bin or on the PATH. On Debian: apt-get install postgresql")
	}
	return filepath.Dir(initdb)
}

// accountFor gives the folder to an ordinary user if the test runs as root, which PostgreSQL refuses.
func accountFor(t *testing.T, dir string) *syscall.Credential {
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
