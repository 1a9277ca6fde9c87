package eventlog

import (
	"context"

	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

// PreviewErase calls each for the keys that an erase-all would reach if it began now, until it returns false. It returns
// where to go on, or nil at the end. A key comes once in a call, but may come again in a later one.
func (s *Store) PreviewErase(ctx context.Context, begin rules.BeginOperation, from Cursor, each func(last Record, erase rules.Matcher) (more bool)) (*Cursor, error) {
	op := begin.Operation
	op.ID = string(begin.Label) + "-preview"
	var err error
	if op.Fence, err = s.ends(ctx); err != nil {
		return nil, err
	}
	reached := map[string]bool{}
	return s.search(ctx, begin.Label, op.Kind, from, func(f index.Found, last Record) (_ *Cursor, err error) {
		if last.Seq == 0 || reached[f.Name] {
			return nil, nil
		}
		v := visit{Matcher: rules.Matcher{Operation: &op, Shard: f.After.Shard}}
		v.trace, err = s.findTrace(ctx, v.Matcher, &last, []uint64{f.Seq})
		if err != nil || !v.erases(&last) {
			return nil, err
		}
		reached[f.Name] = true
		if !each(last, v.Matcher) {
			return &Cursor{Cursor: f.After}, nil
		}
		return nil, nil
	})
}
