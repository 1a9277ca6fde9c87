package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// SourceKeys is what the keys of the sources' positions begin with, in the bucket GROUPS.
const SourceKeys = "source."

// UsersStream returns a stream that is not the namespace's own, as its leader has it now. Its reads ask the leader too.
// It makes one request, so that the caller can say at once why the stream cannot be read.
func (s *Namespace) UsersStream(ctx context.Context, name string) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	stream, err := s.handles.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("there is no stream %s (%w)", name, err)
	}
	if err == nil {
		err = checkLed(stream.CachedInfo())
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	stream.CachedInfo().Config.AllowDirect = false
	return stream, nil
}

// FollowUsersStream is [Namespace.Follow] for a stream from [Namespace.UsersStream].
func (s *Namespace) FollowUsersStream(
	ctx context.Context, stream jetstream.Stream, seq uint64, each func(jetstream.Msg, *jetstream.MsgMetadata) error,
) error {
	config := stream.CachedInfo().Config
	return s.follow(ctx, following{
		stream: stream, name: "stream " + config.Name, after: seq,
		ahead:      readAhead{bytes: max(prefetchBytes, int(s.handles.Conn.MaxPayload())+envelopeBytes), handed: handedAhead},
		replicated: config.Retention == jetstream.InterestPolicy,
	}, each)
}

// SourcePositions returns the stored positions whose keys match a pattern.
func (s *Namespace) SourcePositions(ctx context.Context, pattern string) (map[string][]byte, error) {
	return s.readKeys(ctx, "GROUPS", pattern)
}
