package coding

import (
	"context"
	"slices"

	"github.com/unless/unless/action"
)

// TextReader decodes the texts of one key's actions and events, for one call. A history
// repeats a text in many records, so the reader asks the codec only once for each.
type TextReader struct {
	coder     Coder
	kind, key string
	known     map[string]string
}

// Texts returns a reader for a key.
func (c Coder) Texts(kind, key string) *TextReader {
	return &TextReader{coder: c, kind: kind, key: key}
}

// DecodeAction returns an action with its texts as they were given.
func (c Coder) DecodeAction(ctx context.Context, a action.Action) action.Action {
	return c.Texts(a.Kind, a.Key).Action(ctx, a)
}

// Actions returns the actions with their texts as they were given.
func (r *TextReader) Actions(ctx context.Context, stored []action.Action) []action.Action {
	encoded := func(a action.Action) bool { return IsEncodedText(a.LastError) || IsEncodedText(a.SnoozeCause) }
	if !slices.ContainsFunc(stored, encoded) {
		return stored
	}
	actions := make([]action.Action, len(stored))
	for i, a := range stored {
		actions[i] = r.Action(ctx, a)
	}
	return actions
}

// Events is [TextReader.Actions] for events. It leaves the stored ones as they are, since the log's cache shares them.
func (r *TextReader) Events(ctx context.Context, stored []action.Event) []action.Event {
	encoded := func(e action.Event) bool {
		return IsEncodedText(e.Error) || IsEncodedText(e.Reason) || e.Cancel != nil && IsEncodedText(e.Cancel.Reason)
	}
	if !slices.ContainsFunc(stored, encoded) {
		return stored
	}
	events := slices.Clone(stored)
	for i := range events {
		e := &events[i]
		e.Error, e.Reason = r.text(ctx, e.Error), r.text(ctx, e.Reason)
		if e.Cancel != nil {
			e.Cancel = new(*e.Cancel)
			e.Cancel.Reason = r.text(ctx, e.Cancel.Reason)
		}
	}
	return events
}

// Action is [TextReader.Actions] for one.
func (r *TextReader) Action(ctx context.Context, a action.Action) action.Action {
	a.LastError, a.SnoozeCause = r.text(ctx, a.LastError), r.text(ctx, a.SnoozeCause)
	return a
}

func (r *TextReader) text(ctx context.Context, stored string) string {
	if !IsEncodedText(stored) {
		return stored
	}
	if r.known == nil {
		r.known = map[string]string{}
	}
	if _, ok := r.known[stored]; !ok {
		r.known[stored] = r.coder.DecodeText(ctx, r.kind, r.key, stored)
	}
	return r.known[stored]
}
