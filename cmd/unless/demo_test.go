//go:build unix

package main

import (
	"testing"

	"github.com/unless/unless/action"
)

func TestAFirstActionFiresOnAPlainServer(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	s.do("stats", 0, "run: unless schedule unless-demo first --after 5s")
	s.do("schedule expire first --after 0s", 0)
	s.follow(s.process, "schedule", 0, "scheduled: unless-demo first")
	s.awaitState("unless-demo", "first", action.StateCompleted)
	s.await(`msg="an action has fired" kind=unless-demo key=first`)
	s.awaitState("expire", "first", action.StateWaiting)
}

func TestOnlyAPlainServerHandlesTheDemo(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--pull", "expire"}, {"--broker-listen", "127.0.0.1:0"}} {
		s := serve(t, nil, args...)
		lacks(t, s.output()+s.do("stats", 0).output(), "unless-demo")
	}
}
