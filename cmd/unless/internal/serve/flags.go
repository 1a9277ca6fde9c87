package serve

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/config"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/reload"
	"github.com/unless/unless/scheduler"
)

// Flags are those of `unless serve`.
type Flags struct {
	data             string
	configPath       string
	restorePath      string
	keysPath         string
	outboxPath       string
	webhooks, pulled []string
	http             httpFlags
	broker           brokerFlags
	fake             fakeFlags

	scheduler                  scheduler.Config
	retention, lease, shutdown cmdline.Duration
	logLevel                   slog.Level
	logFormat                  string
}

// AddTo adds the flags to a command.
func (f *Flags) AddTo(cmd *cobra.Command) {
	f.logFormat = "text"
	flags := cmd.Flags()
	flags.StringVar(&f.data, "data", "unless-data", "the `folder` of the embedded broker and the index")
	flags.StringVar(&f.configPath, "config", "",
		"a TOML `file` with each kind's target, secret, rate, concurrency and retries, and the named tokens")
	flags.StringVar(&f.restorePath, "restore", "",
		"fill a new namespace from the backup in this `file`, unless that is restored already")
	flags.StringArrayVar(&f.webhooks, "webhook", nil, "POST a kind's payloads to a URL, as `KIND=URL`; may be repeated")
	flags.StringArrayVar(&f.pulled, "pull", nil, "let workers claim this `kind`'s actions over HTTP; may be repeated")
	flags.StringVar(&f.keysPath, "encryption-keys-file", "",
		"encrypt payloads with the id:base64 keys in this `file`, or else with those in $UNLESS_ENCRYPTION_KEYS")
	flags.StringVar(&f.outboxPath, "outbox-url-file", "",
		"relay the outbox of the PostgreSQL database whose URL is in this `file`, or else in $UNLESS_OUTBOX_URL")
	flags.BoolVar(&f.scheduler.Baggage, "baggage", false,
		"store the W3C baggage of a schedule's request, and pass it on to the target")
	flags.StringVar(&f.scheduler.Namespace, "namespace", "default", "keeps applications on one broker apart")
	flags.IntVar(&f.scheduler.Shards, "shards", 0, "the log streams of a new namespace (default 4)")
	flags.IntVar(&f.scheduler.Replicas, "replicas", 0,
		"the copies that a namespace keeps, which may be raised (default 1, or 3 on a cluster)")
	flags.Var(&f.retention, "retention", "how long settled actions are remembered; it is stored (at first 7d)")
	flags.Var(&f.lease, "lease", "how long an action stays with a process that has died (default 15s)")
	flags.Var(&f.shutdown, "shutdown-timeout", "how long running deliveries may take after SIGTERM (default 20s)")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the lowest `level` to log: debug, info, warn, error")
	cmdline.AddChoice(cmd, &f.logFormat, "log-format", "the format of the log", "text", "json")
	f.http.addTo(cmd)
	f.broker.addTo(cmd)
	f.fake.addTo(flags)
}

// Check refuses flags that would have no effect, or be unsafe.
func (f *Flags) Check(given *pflag.FlagSet) error {
	if given.Changed("server") {
		return exit.Usagef("--server is for the commands that talk to a server; to choose the address, give --listen")
	}
	if err := f.checkFakeTime(given); err != nil {
		return err
	}
	if err := f.broker.check(given); err != nil {
		return err
	}
	// The scheduler takes zero for its default, which is not what was asked for.
	for name, flag := range map[string]cmdline.Duration{"lease": f.lease, "shutdown-timeout": f.shutdown} {
		if flag.Value != nil && flag.OrZero() <= 0 {
			return exit.Usagef("--%s must be above zero", name)
		}
	}
	return nil
}

func (f Flags) logger(to io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.logLevel}
	if f.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

// loadConfig returns the file's settings with those of --webhook and --pull.
func (f Flags) loadConfig(read reload.Read) (kinds *config.Config, err error) {
	kinds = &config.Config{}
	if f.configPath != "" {
		if kinds, err = config.Load(f.configPath, read); err != nil {
			return nil, err
		}
	}
	for _, flag := range f.webhooks {
		if err := kinds.SetWebhook(flag); err != nil {
			return nil, exit.AsUsage(err)
		}
	}
	for _, name := range f.pulled {
		if err := kinds.SetPull(name); err != nil {
			return nil, exit.AsUsage(err)
		}
	}
	return kinds, nil
}
