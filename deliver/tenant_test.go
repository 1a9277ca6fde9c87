package deliver_test

import (
	"testing"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
)

func TestWebhookIsToldTheTenantAndTheBaggageOnlyIfThereAreAny(t *testing.T) {
	address, requests := receiver(t)
	handler := testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: address}))(t)
	job := newJob("k")
	testkit.Check(t, handler(t.Context(), job))
	if got := testkit.Receive(t, requests).Header; got["Unless-Tenant"] != nil || got["Baggage"] != nil {
		t.Errorf("with neither, got %v", got)
	}

	job.Tenant = "clinic 7%\r\nX-Extra: é"
	ctx := baggage.ContextWithBaggage(t.Context(), testkit.Must(baggage.Parse("user=a%0D%0Ab"))(t))
	testkit.Check(t, handler(ctx, job))
	got := testkit.Receive(t, requests).Header
	if got.Get("Unless-Tenant") != "clinic%207%25%0D%0AX-Extra:%20%C3%A9" || got.Get("X-Extra") != "" || got.Get("Baggage") != "user=a%0D%0Ab" {
		t.Errorf("got %v", got)
	}
}
