package importer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/wire"
)

// importedKey is a key's rows, what the server remembers of it, and what the import is to do about that.
type importedKey struct {
	kind, key string
	rows      []*importedRow
	wire.KeySummary
	// events is read only for the keys that need it.
	events []wire.Event

	// replaced has the ids of the actions to cancel.
	replaced []string
	// doubt says why the user must decide, if that is so.
	doubt string
}

// groupByKey keeps the order of the file.
func groupByKey(rows []importedRow) (keys []*importedKey) {
	byName := map[[2]string]*importedKey{}
	for i := range rows {
		row := &rows[i]
		name := [2]string{row.Kind, row.Key}
		if byName[name] == nil {
			byName[name] = &importedKey{kind: row.Kind, key: row.Key}
			keys = append(keys, byName[name])
		}
		byName[name].rows = append(byName[name].rows, row)
	}
	return keys
}

// readClock notes the server's time, with which the rows are stamped.
func (im *importer) readClock(ctx context.Context) error {
	answer, err := client.Get[wire.TimeResult](ctx, im.client, "v1/time", nil)
	if err != nil {
		return err
	}
	im.began, err = time.Parse(time.RFC3339Nano, answer.Now)
	if err != nil {
		return fmt.Errorf("%w: its time is %.40q", client.ErrNotUnless, answer.Now)
	}
	return nil
}

// check reads what the server has for each key, and plans the import. It writes nothing.
func (im *importer) check(ctx context.Context) error {
	if err := im.readClock(ctx); err != nil {
		return err
	}
	byKind := map[string][]*importedKey{}
	for _, key := range im.keys {
		byKind[key.kind] = append(byKind[key.kind], key)
	}
	var lookups [][]*importedKey
	for _, keys := range byKind {
		lookups = slices.AppendSeq(lookups, slices.Chunk(keys, wire.MaxLookupKeys))
	}
	if err := forEach(ctx, lookups, im.lookUp); err != nil {
		return err
	}
	return forEach(ctx, im.keys, func(ctx context.Context, key *importedKey) error {
		if key.needsEvents(im.choices) {
			timeline, err := client.Get[wire.Timeline](ctx, im.client, "v1/timeline",
				client.Query("kind", key.kind, "key", key.key))
			if err != nil {
				return err
			}
			key.events = timeline.Events
		}
		key.plan(im.choices)
		key.events = nil
		return nil
	})
}

// lookUp takes keys of one kind.
func (im *importer) lookUp(ctx context.Context, keys []*importedKey) error {
	request := wire.LookupRequest{Kind: keys[0].kind}
	for _, key := range keys {
		request.Keys = append(request.Keys, key.key)
	}
	answer, err := client.Post[wire.LookupResult](ctx, im.client, "v1/lookup", request)
	if err != nil {
		return err
	}
	if len(answer.Keys) != len(keys) {
		return fmt.Errorf("%w: it has %d results for %d keys", client.ErrNotUnless, len(answer.Keys), len(keys))
	}
	for i, summary := range answer.Keys {
		// A series and the key's other actions leave each other alone.
		summary.Actions = slices.DeleteFunc(summary.Actions, func(a wire.ActionSummary) bool { return a.SeriesID != "" })
		keys[i].KeySummary = summary
	}
	return nil
}

// forEach is [client.Each] for work that has no result.
func forEach[Item any](ctx context.Context, items []Item, do func(context.Context, Item) error) error {
	_, err := client.Each(ctx, items, func(ctx context.Context, item Item) (struct{}, error) {
		return struct{}{}, do(ctx, item)
	})
	return err
}
