package server

import (
	"context"
	"net/url"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// timelineWithRecords adds the stored records if they are asked for. They may show what is past the retention, so they are for admins.
func (s *Server) timelineWithRecords(ctx context.Context, query url.Values) (wire.Timeline, error) {
	switch raw, grant := query.Get("raw"), grantOf(ctx); {
	case raw == "" || raw == "false":
		return s.timelineWithKind(ctx, query)
	case raw != "true":
		return wire.Timeline{}, input.Refuse("raw", "must be true or false, not %.20q", raw)
	case !grant.HasAny(access.Admin):
		return wire.Timeline{}, denied(grant, "may not read raw records, which needs the role admin")
	}
	timeline, err := s.timelineWithKind(ctx, query)
	if err != nil {
		return timeline, err
	}
	records, err := history.Raw(ctx, eventlog.Of(s.scheduler.Store()), query.Get("kind"), query.Get("key"))
	timeline.Records = showAll(records, func(r history.RawRecord) wire.RawRecord {
		return wire.RawRecord{Shard: r.Shard, Seq: r.Seq, Document: r.Document, DataBytes: r.DataBytes}
	})
	return timeline, err
}
