package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
	"github.com/unless/unless/scheduler"
)

// withToken sends every request with a token.
func withToken(secret string) mounting {
	return func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Authorization", "Bearer "+secret)
			s.ServeHTTP(w, r)
		})
	}
}

func TestAReloadEndsWhatATokenMayNoLongerDo(t *testing.T) {
	t.Parallel()
	token := func(secret string, kinds []string, roles ...Role) Config {
		return Config{Token: "main", Tokens: []Token{{Name: "worker", Secret: secret, Roles: roles, Kinds: kinds}}}
	}
	before := token("secret", []string{"job", "other"}, RoleRead, RoleWork)
	for name, c := range map[string]struct {
		before, after Config
		claim         int
	}{
		"removed":       {before, Config{Token: "main"}, http.StatusUnauthorized},
		"a new secret":  {before, token("new", nil, RoleAdmin), http.StatusUnauthorized},
		"a role fewer":  {before, token("secret", nil, RoleWork), http.StatusServiceUnavailable},
		"a kind fewer":  {before, token("secret", []string{"job"}, RoleAdmin), http.StatusServiceUnavailable},
		"a first token": {Config{}, Config{Token: "main"}, http.StatusUnauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.before, withToken("secret")).allowPull()
			events, claim := r.listen(""), r.waitingClaim(t.Context())
			testkit.Check(t, r.server.Reload(c.before))
			testkit.Check(t, r.server.Reload(c.after))
			equal(t, "the claim's status", testkit.Receive(t, claim).status, c.claim)
			equal(t, "the stream", events.next(), "end")
			equal(t, "how it ended", events.lines.Err(), nil)
		})
	}
	t.Run("widened", func(t *testing.T) {
		r := newRig(t, before, withToken("secret")).allowPull()
		events, claim := r.listen(""), r.waitingClaim(t.Context())
		testkit.Check(t, r.server.Reload(token("secret", nil, RoleAdmin)))
		r.due("k")
		equal(t, "the jobs", len(decoded[wire.ClaimResult](r, testkit.Receive(t, claim), http.StatusOK).Jobs), 1)
		if events.next() == "end" {
			t.Error("the stream has ended")
		}
	})
}

func TestARefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Token: "main"}, atRoot)
	for _, config := range []Config{
		{},
		{Token: "new", Kinds: []string{"a b"}},
		{Token: "new", Defaults: map[string][]scheduler.KindOption{"job": {scheduler.Grace(-1)}}},
	} {
		if r.server.Reload(config) == nil {
			t.Errorf("%+v was accepted", config)
		}
		equal(t, "with the old token", r.as("main", "/v1/time", "").status, http.StatusOK)
		equal(t, "with the new token", r.as("new", "/v1/time", "").status, http.StatusUnauthorized)
	}
}

func TestSchedulesTakeTheDefaultsOfTheirKind(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Defaults: map[string][]scheduler.KindOption{"job": {
		scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(4 * time.Hour),
		scheduler.Grace(time.Second), scheduler.StartWithin(time.Minute), scheduler.GiveUpAfter(time.Hour),
	}}}, atRoot)
	for fields, want := range map[string]string{
		`"kind":"job","after":"1h"`:                                  "debounce 4h0m0s 1s 1m0s 1h0m0s",
		`"kind":"job","after":"1h","mode":"add"`:                     "add 0s 1s 1m0s 1h0m0s",
		`"kind":"job","after":"1h","grace":"0s","start_within":"2m"`: "debounce 4h0m0s 0s 2m0s 1h0m0s",
		`"kind":"job","every":"1h"`:                                  " 0s 1s 1m0s 1h0m0s",
		`"kind":"other","after":"1h"`:                                " 0s 0s 0s 0s",
	} {
		var request wire.ScheduleRequest
		body := `{"key":"k",` + fields + `}`
		testkit.Check(t, decode.Object("body", []byte(body), &request))
		c := r.server.settings.Load().scheduleOf(request)
		equal(t, fields, fmt.Sprintf("%s %s %s %s %s", c.Mode, c.MaxWait, c.Grace, c.StartWithin, c.GiveUpAfter), want)
		post[wire.ScheduleResult](r, "/v1/schedule", body)
	}
}
