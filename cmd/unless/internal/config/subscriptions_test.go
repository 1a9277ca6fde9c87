package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/subscriptions/cloudevent"
	"github.com/unless/unless/internal/test/testkit"
)

func TestASubscriptionHasAllItsSettings(t *testing.T) {
	c := testkit.Must(read(`
[subscriptions.crm]
types = ["TaskCompleted"]
kinds = ["mail"]
from = "start"
webhook_env = "HOOK"
secret = "c2VjcmV0"
timeout = "5s"
concurrency = 3
min_backoff = "2s"
max_backoff = "1h"
skip = ["a-0"]
`))(t)
	want := cloudevent.Config{
		Name: "crm", Types: []action.EventType{action.TaskCompleted}, Kinds: []string{"mail"}, FromStart: true,
		Webhook: "http://127.0.0.1/hook", Secret: "c2VjcmV0", Timeout: 5 * time.Second, Concurrency: 3,
		MinBackoff: 2 * time.Second, MaxBackoff: time.Hour, Skip: []string{"a-0"},
	}
	if got := c.subscriptions["crm"].config; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestEachMistakeInASubscriptionHasItsLine(t *testing.T) {
	const head = "[subscriptions.a]\n"
	const hook = head + "webhook = 'http://127.0.0.1/hunter2'\n"
	for text, want := range map[string]string{
		head:                                        "line 1: subscriptions.a: a target is missing",
		"\n[subscriptions.'a b']":                   "line 2: subscriptions.a b: name may hold only",
		head + "webhook = 'hunter2'":                "line 2: subscriptions.a: the webhook's url must begin with http",
		head + "webhook_env = 'hunter2'":            "line 2: subscriptions.a: webhook_env names a variable that is not set",
		head + "subject = 'out.>'":                  "line 2: subscriptions.a: subject must not have a wildcard",
		head + "subject = 'out'":                    "line 2: subscriptions.a: subject can have no listener",
		hook + "subject = 'out'":                    "line 3: subscriptions.a: subject is set beside a webhook",
		hook + "types = []":                         "line 3: subscriptions.a: types is an empty list",
		hook + "types = ['TaskComplete']":           `line 3: subscriptions.a: types has "TaskComplete", which is not one of`,
		hook + "types = 'TaskCompleted'":            "line 3: subscriptions.a: types must be a list",
		hook + "event = ['TaskCompleted']":          `line 3: subscriptions.a: "event" is unknown`,
		hook + "kinds = []":                         "line 3: subscriptions.a: kinds is an empty list",
		hook + "from = 'now'":                       `line 3: subscriptions.a: from must be "new" or "start"`,
		hook + "secret = 'hunter2!'":                "line 3: subscriptions.a: secret must be base64",
		hook + "concurrency = 0":                    "line 3: subscriptions.a: concurrency must be at least 1",
		hook + "require_stream = true":              "line 3: subscriptions.a: require_stream needs a subject",
		hook + "min_backoff='2m'\nmax_backoff='1m'": "line 4: subscriptions.a: max_backoff must be at least",
	} {
		c, err := read(text)
		if err == nil {
			_, err = c.Subscriptions(nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRulesAndSubscriptionsThatFeedEachOtherAreRefused(t *testing.T) {
	const all = "[subscriptions.out]\nsubject = 'out'\n"
	on := func(kind, event string) string {
		return fmt.Sprintf("[[kinds.%s.on]]\nevent = %q\ndo = 'schedule'\nkey = '{subject}'\nafter = '1h'\n", kind, event)
	}
	for text, loops := range map[string]bool{
		all + on("a", "unless.>"): true,
		all + on("a", "unless.b.*") + on("b", "unless.a.TaskScheduled"): true,
		all + on("a", ">"):                                     false,
		all + on("a", "unless.b.*"):                            false,
		all + on("a", "unless.a.TaskCompleted"):                false,
		all + "types = ['TaskFailed']\n" + on("a", "unless.>"): false,
	} {
		_, err := read(text)
		if (err != nil) != loops || loops && !strings.Contains(err.Error(), "without end") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
