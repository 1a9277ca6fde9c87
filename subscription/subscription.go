// Package subscription sends a scheduler's events to a webhook or a NATS subject, as CloudEvents.
//
// Each event goes at least once, and a key's events go in order. The CloudEvent's id is the same on every repeat,
// its subject is the key, and its type is "unless.KIND.EVENT", such as "unless.send.TaskCompleted".
//
// To call a Go function for each event, use a group of package projections.
package subscription

import (
	"context"
	"net/http"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/subscriptions/cloudevent"
	"github.com/unless/unless/scheduler"
)

// Config describes a subscription. It needs a Name, and either a Webhook or a Subject.
type Config struct {
	// Name is 1 to 64 letters, digits, '_' or '-'. The subscription's position is kept
	// under it. Processes with the same name share the work, so give them the same config.
	Name string
	// Kinds and Types choose what is sent. Nil chooses all, and an empty list is refused.
	Kinds []string
	Types []action.EventType
	// FromStart makes a new name begin with the oldest event in the log, and not with those after [Add].
	FromStart bool

	// Webhook is the URL to POST to. Secret and Transport are as in deliver.WebhookConfig.
	Webhook   string
	Secret    string
	Transport http.RoundTripper

	// Subject is published to on the scheduler's connection. It and RequireStream are as in deliver.SubjectConfig.
	Subject       string
	RequireStream bool

	// Timeout bounds one try. The default is 30 seconds.
	Timeout time.Duration
	// Concurrency is how many events this process sends at once, each of another key. The default is 32.
	Concurrency int
	// The wait after a failed try starts at MinBackoff and doubles up to MaxBackoff, in real time.
	// The defaults are 1 second and 1 minute. An event is tried until the target takes it.
	MinBackoff, MaxBackoff time.Duration
	// Skip has the ids of events that are not to be sent, for one that the target will never take.
	Skip []string
}

// Add gives a scheduler a subscription, which works while the scheduler is in Run.
// It may be called before or during Run. No event of a command that is given after Add returns is left out.
func Add(ctx context.Context, s *scheduler.Scheduler, config Config) error {
	if s == nil {
		return input.Refuse("scheduler", "is nil")
	}
	e := engine.Of(s)
	spec, err := cloudevent.NewSpec(e.Handles.JS, cloudevent.Config(config))
	if err != nil {
		return err
	}
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return e.Subscriptions.Add(ctx, spec)
}
