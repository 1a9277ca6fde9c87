package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestABrowserGetsAProblemAsAPage(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	for _, c := range []struct {
		token, path string
		status      int
		text        string
	}{
		{"wrong", "/", http.StatusUnauthorized, "token as the password"},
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

func TestATimeoutIsExplainedWithoutGosWordsForIt(t *testing.T) {
	t.Parallel()
	detail := problemOf(fmt.Errorf("unless: read the key: %w", context.DeadlineExceeded)).Detail
	equal(t, detail, strings.Contains(detail, "broker") && !strings.Contains(detail, "context"), true)
}
