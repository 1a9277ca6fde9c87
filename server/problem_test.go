package server

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestABrowserGetsAProblemAsAPage(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	for _, c := range []struct {
		token, path string
		status      int
		text        string
	}{
		{"wrong", "/", http.StatusUnauthorized, "as the password"},
		{"work", "/", http.StatusForbidden, "needs the role read"},
		{"read", "/key/order/42", http.StatusNotFound, `href="./../../"`},
		{"read", "/v1/actions?state=<b>", http.StatusBadRequest, "&lt;b&gt;"},
	} {
		response := r.open(http.MethodGet, c.path, nil, "Accept", "text/html,application/xhtml+xml,*/*;q=0.8", "Authorization", "Bearer "+c.token)
		body := string(testkit.Must(io.ReadAll(response.Body))(t))
		testkit.Check(t, response.Body.Close())
		equal(t, "status", response.StatusCode, c.status)
		equal(t, "type", response.Header.Get("Content-Type"), "text/html; charset=utf-8")
		equal(t, "asks for a password", response.Header.Get("WWW-Authenticate") != "", c.token == "wrong")
		equal(t, body+" has "+c.text, strings.Contains(body, c.text), true)
	}
}

func TestABrokerThatIsAwayIsNamedInPlainWords(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(broker.URL()))(t)
	t.Cleanup(conn.Close)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 1})
	r := serve(t, s, Config{}, atRoot)
	r.stop()
	r.server.readTimeout = 200 * time.Millisecond
	testkit.Check(t, broker.Close())
	detail := r.refused(r.do(http.MethodGet, "/v1/timeline?kind=k&key=a", ""), http.StatusServiceUnavailable, "", "check that NATS is running").Detail
	equal(t, detail+" has Go's words", strings.Contains(detail, "context"), false)
}
