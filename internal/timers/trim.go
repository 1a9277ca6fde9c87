package timers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// pagesPerTrim keeps a trim from holding up the loading of windows that are due.
	pagesPerTrim = 500
	// noticeLife is when the notice of an erase is taken to be left over from a process that died before it erased.
	noticeLife = 30 * 24 * time.Hour
)

// trim drops the shard's oldest messages in TIMERS whose hints are all of records that have been cut. Such a
// hint is needless: its timeline is gone, or has a later record with hints of its own. It reports whether more may be left.
func (s *timerStore) trim(ctx context.Context) (more bool, err error) {
	if s.labelState, err = s.Labels.Trim(ctx, s.shard, s.labelState); err != nil {
		return false, err
	}
	info, err := s.ns.LogInfo(ctx, s.shard)
	if err != nil || info.State.FirstSeq <= 1 {
		return false, err
	}
	var dead uint64
	pages := 0
	for ; pages < pagesPerTrim; pages++ {
		msg, err := broker.Next(ctx, s.Timers, s.subject(">"), dead+1)
		if err != nil {
			return false, fmt.Errorf("read TIMERS: %w", err)
		}
		if msg == nil {
			break
		}
		hints, err := hint.Decode(msg.Data, len(s.Logs))
		if err != nil || slices.ContainsFunc(hints, func(h hint.Hint) bool { return h.Seq >= info.State.FirstSeq }) {
			break
		}
		dead = msg.Sequence
	}
	if err := broker.PurgeThrough(ctx, s.Timers, s.subject(">"), dead); err != nil {
		return false, fmt.Errorf("purge TIMERS: %w", err)
	}
	notice, err := broker.Next(ctx, s.Timers, s.ns.ErasingPrefix(s.shard)+">", 0)
	if err == nil && notice != nil && info.TimeStamp.Sub(notice.Time) > noticeLife {
		err = broker.PurgeThrough(ctx, s.Timers, notice.Subject, notice.Sequence)
	}
	if err != nil {
		return false, fmt.Errorf("drop an old notice of an erase: %w", err)
	}
	return pages == pagesPerTrim, nil
}
