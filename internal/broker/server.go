package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// neededPayload is the broker's default, and holds the fullest timeline with a payload.
	neededPayload = 1 << 20
	oldestServer  = "2.15.0"
)

func (s *Namespace) checkServer(ctx context.Context) error {
	var version string
	domain := s.handles.JS.Options().Domain
	err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := s.handles.JS.AccountInfo(ctx)
		version = s.handles.Conn.ConnectedServerVersion()
		if version == "" && !s.handles.Conn.IsClosed() {
			return nats.ErrDisconnected
		}
		if refusal := s.apiRefusal(); err != nil && refusal != nil {
			return refusal
		}
		// A cluster that is still starting looks like one without JetStream.
		if enabled, _ := s.handles.Conn.ConnectedServerJetStream(); enabled && errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
			if domain != "" {
				return fmt.Errorf("domain %q: %w", domain, nats.ErrNoResponders)
			}
			return nats.ErrNoResponders
		}
		return err
	})
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled) && domain != "":
		return fmt.Errorf("no JetStream answers for the domain %q; check its name, and the leaf node's link to it: %w", domain, err)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("JetStream is not enabled on the server, or for this account; start nats-server with -js: %w", err)
	case err != nil:
		return err
	case slices.Compare(versionNumbers(version), versionNumbers(oldestServer)) < 0:
		return fmt.Errorf("nats-server %s is too old: %s or later is needed", version, oldestServer)
	case s.handles.Conn.MaxPayload() < neededPayload:
		return fmt.Errorf("the server's max_payload is %d bytes: at least 1 MiB is needed", s.handles.Conn.MaxPayload())
	}
	return nil
}

// apiRefusal names the missing permission, if one is why JetStream's API does not answer.
func (s *Namespace) apiRefusal() error {
	api, _ := s.apiPrefix()
	// A server of the domain itself drops the domain from the subject before it checks.
	if refusal := cmp.Or(s.Refusal(api), s.Refusal(jetstream.DefaultAPIPrefix)); refusal != nil {
		return fmt.Errorf("the NATS user needs permission to publish to %s>: %w", api, refusal)
	}
	inbox := cmp.Or(s.handles.Conn.Opts.InboxPrefix, "_INBOX")
	if refusal := s.Refusal(`Subscription to "` + inbox); refusal != nil {
		return fmt.Errorf("the NATS user needs permission to subscribe to %s.>: %w", inbox, refusal)
	}
	return nil
}

func versionNumbers(version string) (numbers []int) {
	release, _, _ := strings.Cut(version, "-")
	for part := range strings.SplitSeq(release, ".") {
		n, _ := strconv.Atoi(part)
		numbers = append(numbers, n)
	}
	return numbers
}
