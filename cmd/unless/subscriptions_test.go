//go:build unix

package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

func subscriptionTo(name, url string) string {
	return fmt.Sprintf("[subscriptions.%s]\ntypes = ['TaskScheduled']\nwebhook = %q\nmin_backoff = '1h'\n", name, url)
}

func (s *instance) later(key string) {
	s.t.Helper()
	s.post("schedule", fmt.Sprintf(`{"kind":"mail","key":%q,"after":"1h"}`, key), action.Scheduled)
}

func expectEvent(t *testing.T, from <-chan delivery, key string, status int) delivery {
	t.Helper()
	got := testkit.Receive(t, from)
	contains(t, got.body, fmt.Sprintf(`"subject":%q`, key), `"type":"unless.mail.TaskScheduled"`)
	got.reply(status)
	return got
}

func TestSubscriptionsFollowTheFile(t *testing.T) {
	t.Parallel()
	firstURL, first := receiver(t)
	secondURL, second := receiver(t)
	s := serveConfigured(t, "")
	s.later("old")

	s.reload(subscriptionTo("crm", firstURL+"/hunter2"), taken)
	s.later("bad")
	id := expectEvent(t, first, "bad", http.StatusBadRequest).header.Get("Idempotency-Key")
	testkit.Eventually(t, "the stats have the failure", func() bool { return s.stats().Subscriptions[0].Failing != nil })
	s.do("stats", 0, "SUBSCRIPTION", "Not sent: crm keeps trying the event "+id, "answered 400")
	_, metrics := s.request(http.MethodGet, "/metrics", "")
	contains(t, metrics, "unless_subscription_lag_seconds{", `unless_subscription="crm"} 1`+"\n")

	s.reload(subscriptionTo("crm", firstURL)+"subject = 'out'", refused)
	s.reload(subscriptionTo("crm", secondURL)+fmt.Sprintf("skip = [%q]", id), taken)
	s.later("good")
	expectEvent(t, second, "good", http.StatusOK)
	testkit.Eventually(t, "all is sent", func() bool { return s.stats().Subscriptions[0].Unread == 0 })

	s.reload(subscriptionTo("audit", firstURL), taken)
	s.later("last")
	expectEvent(t, first, "last", http.StatusOK)
	if all := s.stats().Subscriptions; len(all) != 1 || all[0].Name != "audit" || len(second) > 0 {
		t.Errorf("the subscriptions are %+v, and the removed one has sent %d events", all, len(second))
	}
	contains(t, s.output(), "an event is skipped", "added=[audit] changed=[] removed=[crm]")
	lacks(t, s.output(), "hunter2")
}

func TestASubscriptionGoesOnFromABackup(t *testing.T) {
	t.Parallel()
	url, events := receiver(t)
	s := serveConfigured(t, subscriptionTo("crm", url))
	s.later("sent")
	expectEvent(t, events, "sent", http.StatusOK)
	// A stop saves the position, which a running server does only a moment later.
	testkit.Eventually(t, "all is sent", func() bool { return s.stats().Subscriptions[0].Unread == 0 })
	s.signal(syscall.SIGTERM).expect(0)
	data := filepath.Join(s.cmd.Dir, "unless-data")

	without := serve(t, nil, "--data", data)
	without.later("unsent")
	file := filepath.Join(t.TempDir(), "backup")
	without.run("backup", file).expect(0)

	serveConfigured(t, subscriptionTo("crm", url), "--restore", file)
	expectEvent(t, events, "unsent", http.StatusOK)
	if len(events) > 0 {
		t.Errorf("%d more events were sent", len(events))
	}
}

func TestASourceThatReadsASubscriptionBackFeedsOnlyTheRuleThatAsks(t *testing.T) {
	t.Parallel()
	url, js := brokerWithOrders(t)
	s := serveConfigured(t, fmt.Sprintf(`
[sources.orders]
stream = "ORDERS"

[subscriptions.out]
subject = "shop.unless"

[kinds.first]
webhook = %q

[[kinds.second.on]]
event = "unless.first.TaskCompleted"
do = "schedule"
key = "{subject}"
after = "1h"

[[kinds.any.on]]
event = ">"
do = "schedule"
key = "{subject}"
after = "1h"
`, answering(t, http.StatusOK)), "--nats", url)
	s.due("first", "k")
	s.awaitState("second", "k", action.StateWaiting)

	last := `{"specversion":"1.0","id":"1","source":"/shop","type":"shop.viewed","subject":"last","data":{}}`
	testkit.Must(js.Publish(t.Context(), "shop.events", []byte(last)))(t)
	s.awaitState("any", "last", action.StateWaiting)
	if taken := s.timeline("any", "k").Actions; len(taken) > 0 {
		t.Errorf("the rule for every event scheduled %+v", taken)
	}
}
