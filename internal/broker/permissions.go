package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker/retry"
)

// permission is one that the NATS user needs, with the start of a subject that tries it out.
type permission struct {
	subscribe     bool
	pattern, stem string
}

func (p permission) String() string {
	if p.subscribe {
		return "subscribe to " + p.pattern
	}
	return "publish to " + p.pattern
}

// apiPrefix is what the subjects of JetStream's API begin with. With a domain, so do a bucket's.
func (s *Namespace) apiPrefix() (prefix string, custom bool) {
	switch options := s.handles.JS.Options(); {
	case options.Domain != "":
		return "$JS." + options.Domain + ".API.", true
	case options.APIPrefix != "":
		prefix = strings.TrimSuffix(options.APIPrefix, ".") + "."
		return prefix, prefix != jetstream.DefaultAPIPrefix
	}
	return jetstream.DefaultAPIPrefix, false
}

func (s *Namespace) runPermissions() []permission {
	api, custom := s.apiPrefix()
	buckets := "$KV."
	if custom {
		buckets = api + buckets
	}
	return []permission{
		{pattern: buckets + ">", stem: buckets + s.StreamName("CONTROL") + "."},
		{pattern: buckets + ">", stem: buckets + s.StreamName("CHECKPOINTS") + "."},
		{pattern: api + ">", stem: api + "CONSUMER.MSG.NEXT." + s.StreamName("DUE") + "."},
		{pattern: s.Subject(">"), stem: s.Subject("nudge", "")},
		{pattern: s.Subject(">"), stem: s.Subject("nudge", ""), subscribe: true},
	}
}

// checkPermissions refuses a user who cannot give commands. What only Run needs gets a
// warning here, since a process that only schedules and cancels may well go without it.
func (s *Namespace) checkPermissions(ctx context.Context) error {
	if err := s.require(ctx, []permission{{pattern: s.Subject(">"), stem: s.Subject("log", "")}}); err != nil {
		return err
	}
	err := s.require(ctx, s.runPermissions())
	s.cannotRun = errors.Is(err, nats.ErrPermissionViolation)
	if s.cannotRun {
		s.Logger.WarnContext(ctx, "this process can give commands, but cannot run actions", "error", err)
		return nil
	}
	return err
}

// CheckMayRun names the permissions that Run needs, if they were missing at start-up and still are.
func (s *Namespace) CheckMayRun(ctx context.Context) error {
	if !s.cannotRun {
		return nil
	}
	return s.require(ctx, s.runPermissions())
}

func (s *Namespace) require(ctx context.Context, needed []permission) error {
	var missing []string
	for _, p := range needed {
		refused, err := retry.Get(ctx, func(ctx context.Context) (bool, error) { return s.try(ctx, p) })
		if err != nil {
			return fmt.Errorf("check the permission to %s: %w", p, err)
		}
		if refused {
			missing = append(missing, p.String())
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the NATS user needs permission to %s", nats.ErrPermissionViolation, strings.Join(slices.Compact(missing), ", and to "))
}

// try uses a permission to no effect. The server reports a refusal only to the connection, but before it answers a flush.
func (s *Namespace) try(ctx context.Context, p permission) (refused bool, err error) {
	token := "probe-" + nuid.Next()
	if p.subscribe {
		sub, err := s.handles.Conn.SubscribeSync(p.stem + token)
		if err != nil {
			return false, err
		}
		defer func() { _ = sub.Unsubscribe() }()
	} else {
		// No stream has the expected name, so none stores the message.
		msg := &nats.Msg{Subject: p.stem + token, Header: nats.Header{jetstream.ExpectedStreamHeader: {token}}}
		if err := s.handles.Conn.PublishMsg(msg); err != nil {
			return false, err
		}
	}
	err = s.handles.Conn.FlushWithContext(ctx)
	if errors.Is(err, nats.ErrConnectionClosed) && !s.handles.Conn.IsClosed() {
		err = nats.ErrDisconnected // A flush that a reconnect cuts short gets the wrong error.
	}
	return s.Refusal(token) != nil, err
}

// Refusal returns the connection's last error if that is a missing permission for a subject with this text in it.
func (s *Namespace) Refusal(text string) error {
	if last := s.handles.Conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), text) {
		return last
	}
	return nil
}
