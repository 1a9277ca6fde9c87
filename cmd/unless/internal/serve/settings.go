package serve

import (
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/relay"
	"github.com/unless/unless/cmd/unless/internal/reload"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server"
)

// settings is what a server reads from files, and reads again while it runs.
type settings struct {
	logger   *slog.Logger
	reloader *reload.Reloader
	token    string

	config      *reload.Value[config.Config]
	keys        *reload.Value[encryption.AESGCM]
	certificate *reload.Value[tls.Certificate]
	nats        *reload.Value[natsCredentials]
	outbox      *reload.Value[relay.Address]
}

func loadSettings(f Flags, logger *slog.Logger) (_ *settings, err error) {
	s := &settings{logger: logger, reloader: reload.New(logger)}
	if s.token, err = client.TokenFromEnvironment(); err != nil {
		return nil, err
	}
	if s.config, err = reload.Add(s.reloader, "the secret files", f.configPath, f.loadConfig); err != nil {
		return nil, err
	}
	loadKeys := func(read reload.Read) (*encryption.AESGCM, error) { return config.LoadCodec(f.keysPath, read) }
	if s.keys, err = reload.Add(s.reloader, "the encryption keys", "", loadKeys); err != nil {
		return nil, err
	}
	if s.certificate, err = reload.Add(s.reloader, "the HTTPS certificate", "", f.http.loadCertificate); err != nil {
		return nil, err
	}
	s.certificate.Check = func(_ context.Context, next *tls.Certificate) error {
		return checkRenewal("--tls-cert", s.certificate.Get(), next)
	}
	if s.nats, err = reload.Add(s.reloader, "the NATS credentials", "", f.broker.loadCredentials); err != nil {
		return nil, err
	}
	s.nats.Check = func(_ context.Context, next *natsCredentials) error {
		return checkRenewal("--nats-cert", s.nats.Get().certificate, next.certificate)
	}
	if err := s.loadOutbox(f.outboxPath); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *settings) hasToken() bool { return s.token != "" || len(s.config.Get().Tokens()) > 0 }

// codec returns nil if there are no keys.
func (s *settings) codec() encryption.Codec {
	if s.keys.Get() == nil {
		return nil
	}
	return renewedCodec{s.keys}
}

// serverConfig fills in what may change.
func (s *settings) serverConfig(fixed server.Config, c *config.Config) server.Config {
	fixed.Token, fixed.Tokens = s.token, c.Tokens()
	fixed.Kinds, fixed.Defaults = c.Kinds(), c.Defaults()
	for _, rule := range c.Rules() {
		fixed.Rules = append(fixed.Rules, eventrule.Attach[ingest.Rule](rule, nil))
	}
	return fixed
}

// install gives the kinds their handlers. Shared is nil if no other program can reach the broker.
func (s *settings) install(to *scheduler.Scheduler, c *config.Config, shared jetstream.JetStream) error {
	if needsDemo(c, shared) {
		return handleDemo(to, s.logger)
	}
	return c.Install(to, shared)
}

// prepareSubscriptions fixes where the new ones begin. Adopt then replaces the scheduler's subscriptions.
func prepareSubscriptions(
	ctx context.Context, s *scheduler.Scheduler, c *config.Config, shared jetstream.JetStream,
) (adopt func(), err error) {
	specs, err := c.Subscriptions(shared)
	if err != nil {
		return nil, err
	}
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return engine.Of(s).Subscriptions.Prepare(ctx, specs)
}

// reloadTarget is what new settings are applied to.
type reloadTarget struct {
	scheduler *scheduler.Scheduler
	shared    jetstream.JetStream
	api       *server.Server
	apiConfig server.Config
}

// keepCurrent reloads the settings until the context ends.
func (s *settings) keepCurrent(ctx context.Context, r reloadTarget) {
	e := engine.Of(r.scheduler)
	s.keys.Check = func(ctx context.Context, next *encryption.AESGCM) error { return e.CheckNextCodec(ctx, next) }
	s.config.Apply = func(next *config.Config) error { return s.applyConfig(ctx, r, next) }
	s.reloader.Run(ctx, e.Namespace.Health)
}

// applyConfig takes the steps that can fail first, and of those the one that changes anything last.
func (s *settings) applyConfig(ctx context.Context, r reloadTarget, next *config.Config) error {
	e, present := engine.Of(r.scheduler), s.config.Get()
	draft := e.Draft()
	if err := s.install(engine.Attach(new(scheduler.Scheduler), draft), next, r.shared); err != nil {
		return err
	}
	// A kind must never have its handler without its sources, or an overdue action could start ahead of its cancel.
	// So new sources come before the handlers change, and those of the kinds that leave go afterwards.
	addSources, err := e.Sources.Prepare(ctx, append(next.Specs(), present.SpecsOfLeavingKinds(next)...))
	if err != nil {
		return err
	}
	dropSources, err := e.Sources.Prepare(ctx, next.Specs())
	if err != nil {
		return err
	}
	adoptSubscriptions, err := prepareSubscriptions(ctx, r.scheduler, next, r.shared)
	if err != nil {
		return err
	}
	if err := r.api.Reload(s.serverConfig(r.apiConfig, next)); err != nil {
		return err
	}
	addSources()
	e.Worker.Adopt(draft.Worker, func(kind string) bool { return next.DeliversAlike(present, kind) })
	dropSources()
	adoptSubscriptions()
	if added, changed, removed := next.SubscriptionChangesFrom(present); len(added)+len(changed)+len(removed) > 0 {
		s.logger.Info("the subscriptions have changed", "added", added, "changed", changed, "removed", removed)
	}
	if added, changed, removed := next.ChangesFrom(present); len(added)+len(changed)+len(removed) > 0 {
		s.logger.Info("the kinds have changed", "added", added, "changed", changed, "removed", removed)
	}
	return nil
}
