//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/unless/unless/action"
)

func TestAWebhooksAnswerIsShownIfItsKindAsksForThat(t *testing.T) {
	t.Parallel()
	hook := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"message_id": 12345678901234567890}`)
	})
	file := writeFile(t, "unless.toml", fmt.Sprintf("[kinds.mail]\nwebhook = %q\noutput = true\n", hook.URL))
	s := serve(t, nil, "--config", file, "--webhook", "plain="+hook.URL)
	for _, kind := range []string{"mail", "plain"} {
		s.post("schedule", `{"kind":"`+kind+`","key":"k","after":"0s"}`, action.Scheduled)
		s.awaitState(kind, "k", action.StateCompleted)
	}
	s.run("show", "mail", "k").expect(0, "output", `{"message_id":12345678901234567890}`)
	lacks(t, s.run("show", "plain", "k").expect(0, "completed").output(), "message_id")
}
