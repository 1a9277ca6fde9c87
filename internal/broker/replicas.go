package broker

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// Replicas is the most copies that any shard had when the broker was last asked. An operator may change that at any time.
func (s *Namespace) Replicas() int {
	most := 1
	for _, log := range s.handles.Logs {
		most = max(most, log.CachedInfo().Config.Replicas)
	}
	return most
}

// ReadsFromLeader reports whether a message is read by asking its stream's leader, and not by a direct get, which any replica
// may answer. That is so wherever a stream could have replicas, since it can be given them between any two reads.
func (s *Namespace) ReadsFromLeader() bool {
	// A connection that is down may come back to a server that has joined a cluster.
	return s.mayBeClustered() || !s.handles.Conn.IsConnected()
}

// currentStream is a stream whose reads never come from a replica that lags, whatever its allow_direct says.
type currentStream struct {
	jetstream.Stream
	ns *Namespace
	// leader is a second handle, which takes direct gets to be off. It is never asked for Info, which would correct that.
	leader jetstream.Stream
}

// withCurrentReads needs a second handle because nats.go chooses how to read by a handle's cached settings, and not for each call.
func (s *Namespace) withCurrentReads(ctx context.Context, stream jetstream.Stream) (jetstream.Stream, error) {
	name := stream.CachedInfo().Config.Name
	leader, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		return s.handles.JS.Stream(ctx, name)
	})
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	leader.CachedInfo().Config.AllowDirect = false
	return currentStream{Stream: stream, ns: s, leader: leader}, nil
}

func (c currentStream) reader() jetstream.Stream {
	if c.ns.ReadsFromLeader() {
		return c.leader
	}
	return c.Stream
}

func (c currentStream) GetMsg(ctx context.Context, seq uint64, options ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return c.reader().GetMsg(ctx, seq, options...)
}

func (c currentStream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return c.reader().GetLastMsgForSubject(ctx, subject)
}

// makeReadsCurrent wraps the handles of all streams that are read message by message.
func (s *Namespace) makeReadsCurrent(ctx context.Context) (err error) {
	name := "KV_" + s.StreamName("CONTROL")
	s.control, err = retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.handles.JS.Stream(ctx, name) })
	if err != nil {
		return fmt.Errorf("stream %s: %w", name, err)
	}
	streams := []*jetstream.Stream{&s.control, &s.handles.Timers, &s.handles.Due, &s.handles.Labels}
	for shard := range s.handles.Logs {
		streams = append(streams, &s.handles.Logs[shard])
	}
	for _, stream := range streams {
		if *stream, err = s.withCurrentReads(ctx, *stream); err != nil {
			return err
		}
	}
	return nil
}
