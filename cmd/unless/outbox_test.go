//go:build unix

package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/sqltx"
)

// awaitAnswer waits until the answer of a route has a text, and returns it.
func (s *instance) awaitAnswer(path, text string) (answer string) {
	s.t.Helper()
	testkit.Eventually(s.t, path+" has "+text, func() bool {
		_, answer = s.request(http.MethodGet, path, "")
		return strings.Contains(answer, text)
	})
	return answer
}

func TestAnOutboxThatIsAwayHoldsStartsAndKeepsItsURLSecret(t *testing.T) {
	t.Parallel()
	address := refusingAddress(t)
	s := serve(t, []string{"UNLESS_OUTBOX_URL=postgres://hush1:hush2@" + address + "/hush3"})
	s.post("schedule", `{"kind":"unless-demo","key":"a","after":"0s"}`, action.Scheduled)
	health := s.awaitAnswer("/healthz", "the actions that it can cancel wait")
	contains(t, health, "no action starts until it can be read", "connection refused")
	s.awaitState("unless-demo", "a", action.StateWaiting)
	stats := s.do("stats", 0, "Outbox: it cannot be read")
	list := s.do("outbox list", 1, "the outbox's database cannot be used")
	lacks(t, health+stats.output()+list.output()+s.output(), "hush", address)
}

func TestABadOutboxURLIsRefusedWithoutBeingShown(t *testing.T) {
	t.Parallel()
	const url = "postgres://me:hush@127.0.0.1/shop"
	for _, bad := range []struct{ variable, file, cause string }{
		{variable: " ", cause: "it is empty"},
		{variable: "postgres://me:hu/hush@127.0.0.1/shop", cause: "percent-encoded"},
		{variable: "postgresql+psycopg://me:hush@127.0.0.1/shop?sslmode=disable", cause: "is not a URL such as"},
		{file: url, cause: "must name a file that holds the URL"},
		{file: writeFile(t, "url", "\xff\xfep\x00o\x00"), cause: "one line of UTF-8"},
		{variable: url, file: writeFile(t, "url", url), cause: "keep only one"},
	} {
		var env, args []string
		if bad.variable != "" {
			env = []string{"UNLESS_OUTBOX_URL=" + bad.variable}
		}
		if bad.file != "" {
			args = []string{"--outbox-url-file", bad.file}
		}
		lacks(t, launchServer(t, env, args...).expect(1, bad.cause).output(), "hush")
	}
}

func TestTheOutboxSchemaNeedsNoServer(t *testing.T) {
	t.Parallel()
	schema := sqltx.PostgresSchema()
	launch(t, nil, "", "outbox", "schema").expect(0, schema.Outbox, schema.Inbox)
}
