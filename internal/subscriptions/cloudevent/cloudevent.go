// Package cloudevent writes a subscription's events as CloudEvents, and sends them to its target.
//
// It uses the structured mode, in which the body is the whole event. So a signature
// covers every attribute, and a key of any characters arrives as it is.
package cloudevent

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/send"
	"github.com/unless/unless/internal/subscriptions"
	"github.com/unless/unless/internal/wire"
)

// Config has the fields of subscription.Config, which explains them.
type Config struct {
	Name      string
	Kinds     []string
	Types     []action.EventType
	FromStart bool

	Webhook   string
	Secret    string
	Transport http.RoundTripper

	Subject       string
	RequireStream bool

	Timeout                time.Duration
	Concurrency            int
	MinBackoff, MaxBackoff time.Duration
	Skip                   []string
}

// Type returns the CloudEvent's type. It has the kind, so that a receiver or a rule can choose by the type alone.
func Type(kind string, name action.EventType) string { return "unless." + kind + "." + string(name) }

// Check returns the first mistake. It needs no broker.
func (c Config) Check() error {
	if err := c.spec().Check(); err != nil {
		return err
	}
	switch {
	case c.Webhook == "" && c.Subject == "":
		return input.Refuse("a target", "is missing; set webhook or subject")
	case c.Webhook != "" && c.Subject != "":
		return input.Refuse("subject", "is set beside a webhook, but a subscription has one target")
	case c.Subject != "" && c.Secret != "":
		return input.Refuse("secret", "signs webhooks, but the target is a subject")
	case c.Subject == "" && c.RequireStream:
		return input.Refuse("require_stream", "needs a subject")
	case c.Subject != "":
		return send.CheckSubject(c.Subject)
	}
	_, err := newTarget(nil, c)
	return err
}

// Chooses reports whether this type of event is sent for this kind.
func (c Config) Chooses(kind string, name action.EventType) bool { return c.spec().Chooses(kind, name) }

func (c Config) spec() subscriptions.Spec {
	return subscriptions.Spec{
		Name: c.Name, Kinds: c.Kinds, Types: c.Types, FromStart: c.FromStart, Skip: c.Skip,
		Concurrency: c.Concurrency, MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff,
	}
}

// NewSpec checks a config, and sends nothing. A subject is published to through js.
func NewSpec(js jetstream.JetStream, config Config) (subscriptions.Spec, error) {
	spec := config.spec()
	if err := config.Check(); err != nil {
		return spec, err
	}
	target, err := newTarget(js, config)
	if err != nil {
		return spec, err
	}
	spec.Send = func(ctx context.Context, e subscriptions.Event) error {
		msg, err := message(e)
		if err != nil {
			return fmt.Errorf("write the CloudEvent: %w", err)
		}
		return target(ctx, msg)
	}
	return spec, nil
}

func newTarget(js jetstream.JetStream, config Config) (func(context.Context, send.Message) error, error) {
	if config.Webhook != "" {
		webhook, err := send.NewWebhook(send.WebhookConfig{
			URL: config.Webhook, Secret: config.Secret, Timeout: config.Timeout, Transport: config.Transport,
		})
		return webhook.Post, err
	}
	subject, err := send.NewSubject(js, send.SubjectConfig{
		Subject: config.Subject, RequireStream: config.RequireStream, Timeout: config.Timeout,
	})
	return func(ctx context.Context, msg send.Message) error {
		// One stream may store the subjects of two subscriptions, and must not take one's event for the other's repeat.
		// In hex, the name cannot look like one of the broker's headers.
		msg.ID += "." + hex.EncodeToString([]byte(config.Name))
		return subject.Publish(ctx, msg)
	}, err
}

func message(e subscriptions.Event) (send.Message, error) {
	data, err := wire.Marshal(e.Data)
	if err != nil {
		return send.Message{}, err
	}
	written := event.New()
	written.SetID(e.ID)
	written.SetSource("/unless/" + e.Namespace)
	written.SetType(Type(e.Data.Kind, e.Data.Event.Type))
	written.SetTime(e.Data.Event.At)
	written.SetDataContentType(event.ApplicationJSON)
	written.DataEncoded = data
	// The setter would trim the spaces at the ends of a key.
	attributes := written.Context.AsV1()
	attributes.Subject = &e.Data.Key
	written.Context = attributes
	body, err := written.MarshalJSON()
	return send.Message{ID: e.ID, Body: body, Header: map[string]string{
		"Content-Type":    event.ApplicationCloudEventsJSON,
		"Idempotency-Key": e.ID,
		"Unless-Kind":     send.Escape(e.Data.Kind),
		"Unless-Key":      send.Escape(e.Data.Key),
	}}, err
}
