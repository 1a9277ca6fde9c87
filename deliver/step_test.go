package deliver_test

import (
	"testing"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
)

func TestWebhookIsToldTheStepOnlyOfASequence(t *testing.T) {
	address, requests := receiver(t)
	handler := testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: address}))(t)
	job := newJob("k")
	testkit.Check(t, handler(t.Context(), job))
	if got := testkit.Receive(t, requests).Header; got["Unless-Step"] != nil {
		t.Errorf("with no sequence, got %v", got)
	}
	job.Step, job.Steps = 2, 3
	testkit.Check(t, handler(t.Context(), job))
	if got := testkit.Receive(t, requests).Header; got.Get("Unless-Step") != "2" || got.Get("Unless-Steps") != "3" {
		t.Errorf("got %v", got)
	}
}
