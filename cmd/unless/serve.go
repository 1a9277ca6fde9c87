package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/telemetry"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server"
)

const flushTimeout = 5 * time.Second

type serveFlags struct {
	data             string
	configPath       string
	keysPath         string
	webhooks, pulled []string
	http             httpFlags
	broker           brokerFlags

	scheduler                  scheduler.Config
	retention, lease, shutdown durationFlag
	logLevel                   slog.Level
	logFormat                  string
}

func (a *app) serveCommand() *cobra.Command {
	f := serveFlags{logFormat: "text"}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server: the HTTP API, the dashboard and the deliveries",
		Long: `Run the server: the HTTP API, the dashboard and the deliveries.

It runs its own broker in the data folder, unless --nats names one. Off loopback it
needs a token, in UNLESS_TOKEN or in the --config file.
SIGTERM or Ctrl-C stops it once running deliveries end.`,
		Example: `  unless serve --data data --webhook expire=http://127.0.0.1:8080/expire
  unless serve --data data --pull expire
  unless serve --nats tls://nats.example.com:4222 --nats-creds unless.creds --config unless.toml`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.local(func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("server") {
				return usagef("--server is for the commands that talk to a server; to choose the address, give --listen")
			}
			if err := f.broker.check(cmd.Flags()); err != nil {
				return err
			}
			// The scheduler takes zero for its default, which is not what was asked for.
			for name, flag := range map[string]durationFlag{"lease": f.lease, "shutdown-timeout": f.shutdown} {
				if flag.value != nil && flag.orZero() <= 0 {
					return usagef("--%s must be above zero", name)
				}
			}
			// SIGTERM often comes twice, from a wrapper and through the process group. The second must not cut the stop short.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
			err := a.serve(cmd.Context(), f)
			if errors.Is(err, context.Canceled) && cmd.Context().Err() != nil {
				return nil
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.data, "data", "unless-data", "the `folder` of the embedded broker and the index")
	flags.StringVar(&f.configPath, "config", "", "a TOML `file` with each kind's target, secret, rate, concurrency and retries, and the named tokens")
	flags.StringArrayVar(&f.webhooks, "webhook", nil, "POST a kind's payloads to a URL, as `KIND=URL`; may be repeated")
	flags.StringArrayVar(&f.pulled, "pull", nil, "let workers claim this `kind`'s actions over HTTP; may be repeated")
	flags.StringVar(&f.keysPath, "encryption-keys-file", "", "encrypt payloads with the id:base64 keys in this `file`, or else with those in $UNLESS_ENCRYPTION_KEYS")
	flags.BoolVar(&f.scheduler.Baggage, "baggage", false, "store the W3C baggage of a schedule's request, and pass it on to the target")
	flags.StringVar(&f.scheduler.Namespace, "namespace", "default", "keeps applications on one broker apart")
	flags.IntVar(&f.scheduler.Shards, "shards", 0, "the log streams of a new namespace (default 4)")
	flags.IntVar(&f.scheduler.Replicas, "replicas", 0, "the replicas of a new namespace (default 1, or 3 on a cluster)")
	flags.Var(&f.retention, "retention", "how long settled actions are remembered; it is stored (at first 7d)")
	flags.Var(&f.lease, "lease", "how long an action stays with a process that has died (default 15s)")
	flags.Var(&f.shutdown, "shutdown-timeout", "how long running deliveries may take after SIGTERM (default 20s)")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the lowest `level` to log: debug, info, warn, error")
	addChoice(cmd, &f.logFormat, "log-format", "the format of the log", "text", "json")
	f.http.addTo(cmd)
	f.broker.addTo(cmd)
	return cmd
}

// serve checks what it can before it touches the data folder. What it opens is closed in reverse order.
func (a *app) serve(ctx context.Context, f serveFlags) (err error) {
	logger := a.logger(f)
	// Libraries that log by themselves then do so in the same format.
	slog.SetDefault(logger)
	token, err := environmentToken()
	if err != nil {
		return err
	}
	kinds, err := f.kinds()
	if err != nil {
		return err
	}
	if f.scheduler.Codec, err = config.LoadCodec(f.keysPath); err != nil {
		return err
	}
	hasToken := token != "" || len(kinds.Tokens()) > 0
	listener, address, err := f.http.listen(hasToken)
	if err != nil {
		return err
	}
	defer listener.Close()

	signals, err := telemetry.Start(ctx, buildVersion().Version, logger)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := signals.Shutdown(ctx); err != nil {
			logger.Warn("the last traces and metrics were not sent", "error", err)
		}
	}()

	broker, err := f.broker.open(ctx, f.data, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.close()) }()
	s, err := f.openScheduler(ctx, broker, kinds)
	if err != nil {
		return err
	}
	// A broker that others can reach has their kinds, and their namespace must not gain one that they never asked for.
	demo := len(kinds.Kinds()) == 0 && broker.shared == nil
	if demo {
		if err := handleDemo(s, logger); err != nil {
			return err
		}
	}
	api, err := server.New(s, server.Config{
		IndexDir: filepath.Join(f.data, "index", f.scheduler.Namespace), Token: token, Tokens: kinds.Tokens(),
		AllowedHosts: f.http.allowedHosts, Kinds: kinds.Kinds(), Metrics: signals.Metrics,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, api.Close()) }()

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(running) })
	group.Go(func() error { return api.Run(running) })
	group.Go(func() error { return serveHTTP(running, listener, api, logger) })
	logger.Info("started", "namespace", f.scheduler.Namespace, "data", f.data, "kinds", kinds.Kinds(), "encryption", f.scheduler.Codec != nil)
	if demo && f.logFormat == "text" {
		a.greet(address, hasToken)
	}
	group.Go(func() error {
		return a.answer(map[string]string{"url": address}, "", func() { a.printf("listening on %s", address) })
	})
	<-running.Done()
	logger.Info("stopping once the running deliveries end; Ctrl-C now stops at once")
	return group.Wait()
}

func (a *app) logger(f serveFlags) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.logLevel}
	if f.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

func (f serveFlags) kinds() (kinds *config.Config, err error) {
	kinds = &config.Config{}
	if f.configPath != "" {
		if kinds, err = config.Load(f.configPath); err != nil {
			return nil, err
		}
	}
	for _, flag := range f.webhooks {
		if err := kinds.SetWebhook(flag); err != nil {
			return nil, usageError{err}
		}
	}
	for _, name := range f.pulled {
		if err := kinds.SetPull(name); err != nil {
			return nil, usageError{err}
		}
	}
	return kinds, nil
}

func (f serveFlags) openScheduler(ctx context.Context, conn *connection, kinds *config.Config) (*scheduler.Scheduler, error) {
	f.scheduler.Lease, f.scheduler.ShutdownTimeout = f.lease.orZero(), f.shutdown.orZero()
	// A new namespace is made with its retention. If that were raised afterwards, it would take no stamp from before the default's end.
	f.scheduler.Retention = f.retention.orZero()
	s, err := scheduler.New(ctx, conn.js, f.scheduler)
	if errors.Is(err, broker.ErrSettingDiffers) {
		f.scheduler.Retention = 0
		s, err = scheduler.New(ctx, conn.js, f.scheduler)
	}
	if err != nil {
		return nil, err
	}
	if err := kinds.Install(s, conn.shared); err != nil {
		return nil, err
	}
	// The retention is the namespace's, so it changes only when the operator says so.
	if f.retention.value != nil && f.retention.orZero() != s.Store().Retention() {
		return s, s.SetRetention(ctx, f.retention.orZero())
	}
	return s, nil
}
