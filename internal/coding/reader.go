package coding

import (
	"context"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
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

// Events returns stored events as users see them, with their texts as they were given.
func (r *TextReader) Events(ctx context.Context, stored []rules.Event) []action.Event {
	if len(stored) == 0 {
		return nil
	}
	events := make([]action.Event, len(stored))
	for i := range stored {
		events[i] = stored[i].View()
		events[i].Error = r.text(ctx, stored[i].Error)
		events[i].Reason = r.text(ctx, stored[i].Reason)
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
