package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/subscriptions"
	"github.com/unless/unless/internal/subscriptions/cloudevent"
)

// subscriptionSettings is one [subscriptions.NAME].
type subscriptionSettings struct {
	// Types and Kinds are nil only if they are absent, since an empty list must not mean "all".
	Types         []action.EventType `toml:"types"`
	Kinds         []string           `toml:"kinds"`
	From          string             `toml:"from"`
	Webhook       string             `toml:"webhook"`
	WebhookEnv    string             `toml:"webhook_env"`
	WebhookFile   string             `toml:"webhook_file"`
	Secret        string             `toml:"secret"`
	SecretEnv     string             `toml:"secret_env"`
	SecretFile    string             `toml:"secret_file"`
	Subject       string             `toml:"subject"`
	RequireStream bool               `toml:"require_stream"`
	Timeout       durationText       `toml:"timeout"`
	Concurrency   *int               `toml:"concurrency"`
	MinBackoff    durationText       `toml:"min_backoff"`
	MaxBackoff    durationText       `toml:"max_backoff"`
	Skip          []string           `toml:"skip"`
}

type subscription struct {
	table  *table
	config cloudevent.Config
}

func (c *Config) subscriptionNames() []string { return slices.Sorted(maps.Keys(c.subscriptions)) }

// Subscriptions returns all subscriptions. Those with a subject publish to shared, which
// is nil if no other program can reach the broker. The error is [Mistakes] if the file is at fault.
func (c *Config) Subscriptions(shared jetstream.JetStream) ([]subscriptions.Spec, error) {
	var specs []subscriptions.Spec
	for _, name := range c.subscriptionNames() {
		s := c.subscriptions[name]
		if s.config.Subject != "" && shared == nil {
			s.table.blame("subject", "subject %s", noListener)
			return nil, s.table.doc.mistakes.orNil()
		}
		spec, err := cloudevent.NewSpec(shared, s.config)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// SubscriptionChangesFrom is [Config.ChangesFrom] for subscriptions.
func (c *Config) SubscriptionChangesFrom(earlier *Config) (added, changed, removed []string) {
	for _, name := range c.subscriptionNames() {
		switch before, had := earlier.subscriptions[name]; {
		case !had:
			added = append(added, name)
		case !reflect.DeepEqual(before.config, c.subscriptions[name].config):
			changed = append(changed, name)
		}
	}
	for _, name := range earlier.subscriptionNames() {
		if _, has := c.subscriptions[name]; !has {
			removed = append(removed, name)
		}
	}
	return added, changed, removed
}

func readSubscriptions(doc *document, settings map[string]subscriptionSettings, from sources) map[string]subscription {
	all := map[string]subscription{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		t := &table{doc: doc, section: "subscriptions", name: name, from: from}
		config := t.subscription(settings[name])
		// A setting that could not be read is empty, and must not be blamed again as missing.
		if !t.hasMistake() {
			t.checkSubscription(config)
		}
		all[name] = subscription{table: t, config: config}
	}
	return all
}

func (t *table) subscription(s subscriptionSettings) cloudevent.Config {
	config := cloudevent.Config{
		Name: t.name, Kinds: s.Kinds, Types: s.Types, FromStart: t.fromStart(s.From), Skip: s.Skip,
		Webhook: t.secret("webhook", s.Webhook, s.WebhookEnv, s.WebhookFile),
		Secret:  t.secret("secret", s.Secret, s.SecretEnv, s.SecretFile),
		Subject: s.Subject, RequireStream: s.RequireStream,
		Timeout:    t.duration("timeout", s.Timeout),
		MinBackoff: t.duration("min_backoff", s.MinBackoff),
		MaxBackoff: t.duration("max_backoff", s.MaxBackoff),
	}
	t.checkFilled("subject", s.Subject)
	if s.Concurrency != nil {
		config.Concurrency = *s.Concurrency
		if config.Concurrency == 0 {
			t.blameValue("concurrency", "at least 1")
		}
	}
	return config
}

func (t *table) checkSubscription(config cloudevent.Config) {
	switch refused, ok := errors.AsType[*action.InputError](config.Check()); {
	case !ok:
	case refused.Field == "url":
		t.blame(t.given("webhook"), "the webhook's url %s", refused.Problem)
	default:
		t.blame(t.given(refused.Field), "%s %s", refused.Field, refused.Problem)
	}
}
