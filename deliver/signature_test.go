package deliver_test

import (
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
)

func TestEachOfSeveralSecretsVerifies(t *testing.T) {
	const next, wrapped = "dGhlIG5leHQgc2VjcmV0", "YSBzZWNyZXQg\nb24gdHdvIGxpbmVz"
	address, requests := receiver(t)
	for _, separator := range []string{" ", ",", ",\n"} {
		testkit.Check(t, post(t, deliver.WebhookConfig{URL: address, Secret: strings.Join([]string{secret, next, wrapped}, separator)}))
		got := testkit.Receive(t, requests)
		for key, want := range map[string]bool{secret: true, next: true, wrapped: true, "YW5vdGhlcg==": false} {
			if err := testkit.Must(standardwebhooks.NewWebhook(key))(t).Verify([]byte(got.body), got.Header); (err == nil) != want {
				t.Errorf("separator %q, secret %q: got %v", separator, key, err)
			}
		}
	}
	for _, bad := range []string{" , ", secret + ",!", secret + ",\n", strings.Repeat(next+" ", 9)} {
		if _, err := deliver.Webhook(deliver.WebhookConfig{URL: address, Secret: bad}); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}
