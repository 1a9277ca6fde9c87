package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/rule"
	"github.com/unless/unless/deliver"
	"github.com/unless/unless/scheduler"
)

// noListener is what is wrong with a subject if no other program can reach the broker.
const noListener = "can have no listener, as the embedded broker has no port; give --nats or --broker-listen"

type kind struct {
	name string
	// table is nil for a kind that only a flag names.
	table    *table
	settings kindSettings
	byFlag   bool

	pull          bool
	url, secret   string
	retryAfter    deliver.RetryScope
	subject       string
	requireStream bool
	timeout       time.Duration
	// rate is the shared one if it has a name. The kind may then have ownRate too.
	rate, ownRate rate
	options       []scheduler.HandleOption
	defaults      []scheduler.KindOption

	rules []rule.Rule
	// writtenRules is what the file has for them, by which a change is noticed.
	writtenRules any
}

type rate struct {
	name   string
	count  int
	period time.Duration
}

// Install gives every kind its handler. Subject targets publish to shared, which
// is nil if no other program can reach the broker. The error is [Mistakes] if the file is at fault.
func (c *Config) Install(s *scheduler.Scheduler, shared jetstream.JetStream) error {
	var mistakes Mistakes
	if shared == nil {
		mistakes = c.refuseSources()
	}
	for _, name := range c.Kinds() {
		k := c.kinds[name]
		err := k.install(s, shared)
		if refused, ok := errors.AsType[*action.InputError](err); ok && k.table != nil {
			k.table.blame(k.setting(refused.Field), "%s %s", refused.Field, refused.Problem)
			mistakes = k.table.doc.mistakes
		} else if err != nil {
			return err
		}
	}
	return mistakes.orNil()
}

func (k *kind) install(s *scheduler.Scheduler, shared jetstream.JetStream) error {
	defined, err := scheduler.Define[json.RawMessage](s, k.name, k.defaults...)
	if err != nil || k.isHandledElsewhere() {
		return err
	}
	options := slices.Clone(k.options)
	if k.timeout != 0 && k.pull {
		options = append(options, scheduler.Timeout(k.timeout))
	} else if k.timeout != 0 {
		// The target's own timeout comes first, as its error says more.
		options = append(options, scheduler.Timeout(max(k.timeout, k.timeout+time.Second)))
	}
	if k.rate.name != "" {
		options = append(options, scheduler.SharedRate(k.rate.name, k.rate.count, k.rate.period))
	} else if k.rate.count != 0 {
		options = append(options, scheduler.Rate(k.rate.count, k.rate.period))
	}
	if k.ownRate.count != 0 {
		options = append(options, scheduler.Rate(k.ownRate.count, k.ownRate.period))
	}
	if k.pull {
		return defined.AllowPull(options...)
	}
	handler, err := k.handler(shared)
	if err != nil {
		return err
	}
	return defined.Handle(handler, options...)
}

// conflictWithPull returns a setting that a kind cannot have if its workers pull, and why not.
func (k *kind) conflictWithPull() (setting, conflict string) {
	switch {
	case k.url != "":
		return "pull", "the kind has a webhook too, but a kind is either pulled or delivered"
	case k.subject != "":
		return "pull", "the kind has a subject too, but a kind is either pulled or delivered"
	case k.secret != "":
		return k.table.given("secret"), "a secret signs webhooks, but the kind is pulled"
	case k.retryAfter != "":
		return "retry_after", "retry_after is about a webhook's answers, but the kind is pulled"
	case k.settings.Output:
		return "output", "output keeps a webhook's answers, but the kind is pulled; a worker needs no setting to leave one"
	case k.table != nil && k.table.has("concurrency"):
		return "concurrency", "concurrency is up to each worker that pulls; to limit them all together, " +
			"use fleet_concurrency"
	}
	return "", ""
}

func (k *kind) handler(shared jetstream.JetStream) (scheduler.Handler[json.RawMessage], error) {
	switch {
	case k.url != "":
		return deliver.Webhook(deliver.WebhookConfig{
			URL: k.url, Secret: k.secret, Timeout: k.timeout, RetryAfter: k.retryAfter, Output: k.settings.Output,
		})
	case k.subject == "":
		return nil, &action.InputError{
			Field: "a target", Problem: "is missing; set webhook, subject or pull, or give --webhook " + k.name + "=URL",
		}
	case shared == nil:
		return nil, &action.InputError{Field: "subject", Problem: noListener}
	}
	return deliver.Subject(shared,
		deliver.SubjectConfig{Subject: k.subject, RequireStream: k.requireStream, Timeout: k.timeout})
}

// setting returns the setting behind a field that the libraries refused.
func (k *kind) setting(field string) string {
	renamed := map[string]string{"backoff": "max_backoff", "rate name": "rate_name"}
	if field == "rate" && k.ownRate.count == 0 {
		return k.table.sharedRateSetting()
	}
	return k.table.given(cmp.Or(renamed[field], field))
}

func checkURL(url string) error {
	if _, err := deliver.Webhook(deliver.WebhookConfig{URL: url}); err != nil {
		return errors.New("the webhook's " + strings.TrimPrefix(err.Error(), "unless: "))
	}
	return nil
}
