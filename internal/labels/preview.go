package labels

import (
	"context"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// PreviewErase calls each for the keys that an erase-all would reach if it began now, until it returns false. It returns
// where to go on, or nil at the end. A key comes once in a call, but may come again in a later one.
func (f *Finder) PreviewErase(
	ctx context.Context, begin operation.Begin, from Cursor,
	each func(last eventlog.Record, erase rules.Matcher) (more bool),
) (*Cursor, error) {
	fence, err := f.ends(ctx)
	if err != nil {
		return nil, err
	}
	op := begin.Operation
	op.ID = string(begin.Label) + "-preview"
	op.Fence = fence
	reached := map[string]bool{}
	return f.search(ctx, begin.Label, op.Kind, from, func(found index.Found, last eventlog.Record) (*Cursor, error) {
		if last.Seq == 0 || reached[found.Name] {
			return nil, nil
		}
		visit, err := guard.NewVisit(ctx, f.log, &op, &last, []uint64{found.Seq})
		if err != nil || !visit.Erases(&last) {
			return nil, err
		}
		reached[found.Name] = true
		if !each(last, visit.Matcher) {
			return &Cursor{Cursor: found.After}, nil
		}
		return nil, nil
	})
}
