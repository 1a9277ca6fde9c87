// Package source reads events from users' streams, and gives the commands that rules make of them.
//
// Each kind reads a source by itself, from a position of its own. Processes that have rules for different kinds can
// therefore share a source, and none moves past an event that only another has a rule for.
package source

import (
	"context"
	"strings"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// HTTP is the name under which posted events are counted. No stream may have it.
const HTTP = "http"

const maxStreamNameBytes = 255

// Message is one message of a stream.
type Message struct {
	Subject  string
	Header   map[string][]string
	Data     []byte
	StoredAt time.Time
}

// Event is what the rules make of one event.
type Event struct {
	// Type is the CloudEvent's type, or else the subject. ID is the CloudEvent's.
	Type, ID string
	// Commands are stamped, so they are safe to repeat.
	Commands []command.Command
	Unusable []Unusable
}

// Unusable is a rule that matched an event, and could not use it.
type Unusable struct {
	Kind string
	// Cause is stored and shown, so it must not quote the event's data.
	Cause error
}

// Spec says how one kind reads one source.
type Spec struct {
	Name, Stream string
	// FromStart begins with the stream's oldest message, and not with new ones. It matters only the first time.
	FromStart bool
	Kind      string
	// Translate is called from several goroutines.
	Translate func(Message) Event
}

// Check refuses names that cannot be used.
func (s Spec) Check() error {
	if err := input.ValidateName("source", s.Name); err != nil {
		return err
	}
	switch {
	case s.Name == HTTP:
		return input.Refuse("source", "cannot be named %q, which stands for the events that are posted", HTTP)
	case s.Stream == "" || len(s.Stream) > maxStreamNameBytes || strings.ContainsAny(s.Stream, ".*> \t\r\n/\\"):
		return input.Refuse("stream", "must be the name of a JetStream stream, such as ORDERS, and not a subject")
	}
	return input.ValidateName("kind", s.Kind)
}

// address names a kind's reader of a source, in keys and subjects.
func (s Spec) address() string { return s.Name + "." + s.Kind }

func (s Spec) title() string { return "source " + s.Name + " of kind " + s.Kind }

// Config is what all sources share.
type Config struct {
	Namespace *broker.Namespace
	Log       *eventlog.Store
	Gate      *catchup.Gate
	Clock     clock.Clock
	// Execute gives any command, including a cancel-all.
	Execute func(context.Context, command.Command) (rules.Decision, error)
}

func (c Config) message(subject string, header map[string][]string, data []byte, storedAt time.Time) Message {
	// The broker knows nothing of a test's clock, which does not move until every source has been read.
	if _, real := c.Clock.(*clock.System); !real {
		storedAt = c.Clock.Now()
	}
	return Message{Subject: subject, Header: header, Data: data, StoredAt: storedAt}
}
