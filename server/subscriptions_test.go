package server

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/subscription"
)

// failSubscription adds the subscription "crm", and gives it an event that its receiver always refuses.
func (r *rig) failSubscription() {
	receiver := httptest.NewServer(http.NotFoundHandler())
	r.t.Cleanup(receiver.Close)
	config := subscription.Config{Name: "crm", Webhook: receiver.URL, MaxBackoff: 50 * time.Millisecond}
	testkit.Check(r.t, subscription.Add(r.t.Context(), r.Scheduler(), config))
	mail := testkit.Must(scheduler.Define[string](r.Scheduler(), "mail"))(r.t)
	testkit.Must(mail.Schedule(r.t.Context(), "k", "", scheduler.After(time.Hour)))(r.t)
}

func TestStatsShowASubscriptionOnlyToATokenForAllKinds(t *testing.T) {
	t.Parallel()
	const all, limited = "0123456789abcdef-for-all-kinds-00", "0123456789abcdef-for-one-kind-000"
	r := newRig(t, Config{Tokens: []Token{
		{Name: "all", Secret: all, Roles: []Role{RoleRead}},
		{Name: "limited", Secret: limited, Roles: []Role{RoleRead}, Kinds: []string{"other"}},
	}}, atRoot)
	r.failSubscription()
	read := func(token string) wire.Stats {
		return decoded[wire.Stats](r, r.do(http.MethodGet, "/v1/stats", "", "Authorization", "Bearer "+token), http.StatusOK)
	}
	testkit.Eventually(t, "it is a trouble", func() bool {
		return slices.ContainsFunc(read(all).Troubles, func(t wire.Trouble) bool { return t.Cause == "subscription" })
	})
	shown := read(all).Subscriptions[0]
	equal(t, "name and kind", shown.Name+" "+shown.Failing.Kind, "crm mail")
	equal(t, "unread", shown.Unread, 1)
	hidden := read(limited)
	equal(t, "what a limited token sees", len(hidden.Subscriptions)+len(hidden.Troubles), 0)
}
