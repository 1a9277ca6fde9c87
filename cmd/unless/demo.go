package main

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/unless/unless/scheduler"
)

// demoKind lets a new user see an action fire before there is anything to deliver it to.
// The name has the program's own prefix, so that no application's kind is taken for it.
const demoKind = "unless-demo"

// handleDemo completes the actions of demoKind, and logs each. It leaves out the payload, as every log line does.
func handleDemo(s *scheduler.Scheduler, logger *slog.Logger) error {
	kind, err := scheduler.Define[json.RawMessage](s, demoKind)
	if err != nil {
		return err
	}
	return kind.Handle(func(ctx context.Context, job *scheduler.Job[json.RawMessage]) error {
		logger.InfoContext(ctx, "an action has fired", "kind", demoKind, "key", job.Key)
		return nil
	})
}

// firstAction returns a command whose action fires in a moment on a server that handles demoKind.
func (a *app) firstAction() string { return a.suggest("schedule --after 5s", demoKind, "first") }

// greet tells the user of a server with no kinds what to try. It is a line of its own, so that it can be copied.
func (a *app) greet(address string, needsToken bool) {
	a.server = address
	where := "in another terminal"
	if needsToken {
		where += " that has the token in UNLESS_TOKEN"
	}
	a.notef("No kind has a target yet; --webhook or --pull gives it one. Until then, this server logs the actions of %s.", demoKind)
	a.notef("To see one fire, %s, run: %s", where, a.firstAction())
}
