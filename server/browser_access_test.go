//go:build browser

package server

import (
	"net/http"
	"strings"
	"testing"
)

func TestDashboardSaysWhatATokenMayNotDo(t *testing.T) {
	t.Parallel()
	r := accessRig(t, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.SetBasicAuth("", "limited")
			s.ServeHTTP(w, r)
		})
	})
	b := newBrowser(t)
	b.visit(r.url + "/" + strings.TrimPrefix(keyPage("theirs", "k"), "/"))
	b.see("body", `This is not allowed: the token "limited" is limited to the kinds`)
}
