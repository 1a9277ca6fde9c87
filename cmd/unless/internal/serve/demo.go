package serve

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/scheduler"
)

// DemoKind lets a new user see an action fire before there is anything to deliver it to.
// The name has the program's own prefix, so that no application's kind is taken for it.
const DemoKind = "unless-demo"

// needsDemo is false if others can reach the broker. It then has their
// kinds, and their namespace must not gain one that they never asked for.
func needsDemo(c *config.Config, shared jetstream.JetStream) bool {
	return len(c.Kinds()) == 0 && shared == nil
}

// handleDemo completes the actions of DemoKind, and logs each. It leaves out the payload, as every log line does.
func handleDemo(s *scheduler.Scheduler, logger *slog.Logger) error {
	kind, err := scheduler.Define[json.RawMessage](s, DemoKind)
	if err != nil {
		return err
	}
	return kind.Handle(func(ctx context.Context, job *scheduler.Job[json.RawMessage]) error {
		logger.InfoContext(ctx, "an action has fired", "kind", DemoKind, "key", job.Key)
		return nil
	})
}

// FirstAction returns a command whose action fires in a moment on a server that handles DemoKind.
func FirstAction(con *console.Console) string {
	return con.Suggest("schedule --after 5s", DemoKind, "first")
}

// greet tells the user of a server with no kinds what to try. It is a line of its own, so that it can be copied.
func greet(con *console.Console, address string, needsToken bool) {
	con.Server = address
	where := "in another terminal"
	if needsToken {
		where += " that has the token in UNLESS_TOKEN"
	}
	con.Notef("No kind has a target yet; --webhook or --pull gives it one. Until then, "+
		"this server logs the actions of %s.", DemoKind)
	con.Notef("To see one fire, %s, run: %s", where, FirstAction(con))
}
