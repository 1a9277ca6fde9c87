package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/input"
)

const (
	maxRecent     = 20
	maxShownBytes = 256
	// asideTroubleLife is how long an event that was set aside counts as trouble. The stats keep their count.
	asideTroubleLife = time.Hour
)

var errSetAside = errors.New("it has set an event aside in the last hour")

// Aside is an event that was set aside. Its data stays in its stream. Its texts may still come from
// that data, so they are encrypted as errors are, and kept only for the retention.
type Aside struct {
	At time.Time `json:"at"`
	// Seq is 0 for an event that was posted.
	Seq   uint64 `json:"seq,omitempty"`
	Type  string `json:"type"`
	ID    string `json:"id,omitempty"`
	Cause string `json:"cause"`
}

func (c Config) newAside(ctx context.Context, spec Spec, seq uint64, e Event, cause error) Aside {
	aside := Aside{At: c.Clock.Now().UTC(), Seq: seq, Type: shown(e.Type), ID: shown(e.ID), Cause: shown(cause.Error())}
	c.Namespace.Logger.WarnContext(ctx, "an event is set aside", "source", spec.Name, "kind", spec.Kind,
		"seq", seq, "type", aside.Type, "id", aside.ID, "cause", aside.Cause)
	c.Namespace.Health.ReportFor(ctx, asideTroubleLife, health.SetAside, spec.title(), errSetAside)
	return aside
}

func shown(text string) string { return coding.PlainText(input.ClipTo(text, maxShownBytes)) }

// setAside puts the newest first.
func (p *position) setAside(aside Aside) {
	p.SetAside++
	kept := p.Recent[:min(len(p.Recent), maxRecent-1)]
	p.Recent = slices.Concat([]Aside{aside}, kept)
}

// asidesToStore encodes only now, so that a flood of bad events costs the codec no more than a few.
func (c Config) asidesToStore(ctx context.Context, recent []Aside) []Aside {
	return c.mapAsides(recent, func(text string) string {
		if coding.IsEncodedText(text) {
			return text
		}
		return c.Log.Coder.EncodeText(ctx, "", "", text, maxShownBytes)
	})
}

func (c Config) asidesToShow(ctx context.Context, recent []Aside) []Aside {
	return c.mapAsides(recent, func(text string) string { return c.Log.Coder.DecodeText(ctx, "", "", text) })
}

// mapAsides returns those that are within the retention, with their texts changed.
func (c Config) mapAsides(recent []Aside, change func(string) string) (changed []Aside) {
	for _, aside := range recent {
		if !c.hasExpired(aside) {
			aside.Type, aside.ID, aside.Cause = change(aside.Type), change(aside.ID), change(aside.Cause)
			changed = append(changed, aside)
		}
	}
	return changed
}

func (c Config) hasExpired(aside Aside) bool { return aside.At.Before(c.Log.Horizon()) }
