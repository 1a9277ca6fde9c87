package cleaner

import (
	"context"

	"github.com/unless/unless/internal/eventlog"
)

// thin makes room for carries in storage that is quite full, where no cut can get past the first action that still waits.
// It deletes old records that a later one of their timeline has replaced, and reports whether it found any.
func (sh *shard) thin(ctx context.Context) (freedAny bool, err error) {
	wanted := sh.limits.spareBytes
	oldBefore := sh.Store.Horizon().Add(-margin(sh.Store.Retention()))
	s := sh.stretchFrom(max(sh.floor.Seq, 1))
	var freed int64
	err = sh.Store.Scan(ctx, sh.number, s.start, func(record eventlog.Record, why error) (more bool, err error) {
		if why != nil || !record.At.Before(oldBefore) {
			return false, nil
		}
		s.add(record)
		if s.bytes < eventlog.BlockBytes {
			return true, nil
		}
		bytes, err := sh.thinStretch(ctx, s, wanted-freed)
		freed += bytes
		s = sh.stretchFrom(s.end)
		return freed < wanted, err
	})
	if err != nil {
		return freed > 0, err
	}
	bytes, err := sh.thinStretch(ctx, s, wanted-freed)
	return freed+bytes > 0, err
}

func (sh *shard) thinStretch(ctx context.Context, s *stretch, wanted int64) (freed int64, err error) {
	if _, err := s.assess(ctx, sh.Store); err != nil {
		return 0, err
	}
	for _, t := range s.timelines {
		if freed >= wanted {
			break
		}
		needless := sh.Store.Needless(t.old, t.need.Last)
		if len(needless) == 0 {
			continue
		}
		if err := sh.checkMayRemove(ctx); err != nil {
			return freed, err
		}
		for _, record := range needless {
			if err := sh.Store.Drop(ctx, record, s.reconnects); err != nil {
				return freed, err
			}
			freed += record.Size()
		}
	}
	return freed, nil
}
