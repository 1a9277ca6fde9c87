package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/embedded"
)

const connectTimeout = 10 * time.Second

var embeddedFlags = []string{"sync", "broker-listen", "peers", "peer-listen", "cluster-secret-file"}

type brokerFlags struct {
	sync   embedded.Sync
	listen string
	peers  peerFlags

	urls, domain              string
	credsFile, nkeyFile       string
	caFile, certFile, keyFile string
}

// connection leads to the embedded broker, or to another.
type connection struct {
	js jetstream.JetStream
	// shared is js if other programs can connect to the broker too.
	shared jetstream.JetStream
	close  func() error
}

func (f *brokerFlags) addTo(cmd *cobra.Command) {
	f.sync = embedded.SyncAlways
	cmdline.AddChoice(cmd, &f.sync, "sync",
		"when the embedded broker syncs to disk", embedded.SyncAlways, embedded.SyncInterval)
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "broker-listen", "",
		"a loopback `host:port` on which workers and subscribers can reach the embedded broker")
	f.peers.addTo(cmd)
	flags.StringVar(&f.urls, "nats", "", "use the NATS server at this `URL`, or at several with commas between")
	flags.StringVar(&f.domain, "nats-domain", "",
		"the JetStream `domain` that keeps the data, such as a hub's behind a leaf node")
	flags.StringVar(&f.credsFile, "nats-creds", "", "a NATS credentials `file`")
	flags.StringVar(&f.nkeyFile, "nats-nkey", "", "a `file` with an NKey seed")
	flags.StringVar(&f.caFile, "nats-ca", "", "a `file` with the authorities to trust for NATS")
	flags.StringVar(&f.certFile, "nats-cert", "", "a `file` with a client certificate for NATS")
	flags.StringVar(&f.keyFile, "nats-key", "", "the `file` with the key of --nats-cert")
	cmd.MarkFlagsRequiredTogether("nats-cert", "nats-key")
	cmd.MarkFlagsMutuallyExclusive("nats-creds", "nats-nkey")
}

// check refuses flags that would have no effect, or be unsafe.
func (f *brokerFlags) check(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if f.urls == "" && strings.HasPrefix(flag.Name, "nats-") {
			err = exit.Usagef("--%s needs --nats", flag.Name)
		} else if f.urls != "" && slices.Contains(embeddedFlags, flag.Name) {
			err = exit.Usagef("--%s is for the embedded broker, so it cannot go with --nats", flag.Name)
		}
	})
	if err == nil && strings.ContainsAny(f.domain, ".*> \t\r\n") {
		err = exit.Usagef("--nats-domain must be a name such as hub, with no dot, wildcard or space")
	}
	if err == nil {
		err = f.peers.load()
	}
	if err != nil || f.listen == "" {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil || !address.IP.IsLoopback() {
		return exit.Usagef("--broker-listen must be on loopback, such as 127.0.0.1:4222, " +
			"as the embedded broker asks for no credentials; " +
			"for three machines, give --peers")
	}
	f.listen = address.String()
	return nil
}

func (f *brokerFlags) open(ctx context.Context, dir string, s *settings, logger *slog.Logger) (*connection, error) {
	if err := checkFolder(dir, f.urls != ""); err != nil {
		return nil, err
	}
	if f.urls != "" {
		conn, err := f.connect(s, logger)
		if err != nil {
			return nil, err
		}
		if err := markFolder(dir); err != nil {
			return nil, errors.Join(err, conn.close())
		}
		return conn, nil
	}
	started, err := embedded.Start(ctx, embedded.Config{
		Dir: dir, Sync: f.sync, Listen: f.listen, Logger: logger,
		Peers: f.peers.addresses, PeerListen: f.peers.listen, ClusterSecret: f.peers.secret,
	})
	if errors.Is(err, embedded.ErrFolderInUse) {
		return nil, exit.WithHint(err, "Stop the other server, or choose another folder with --data.")
	} else if err != nil {
		return nil, err
	}
	b := &connection{js: started.JetStream(), close: started.Close}
	if f.listen != "" {
		b.shared = b.js
		logger.Info("the embedded broker listens", "url", started.URL())
	}
	return b, nil
}

func (f *brokerFlags) connect(s *settings, logger *slog.Logger) (*connection, error) {
	hosts, err := natsHosts(f.urls)
	if err != nil {
		return nil, err
	}
	login := &natsLogin{latest: s.nats}
	options := append(passwordOptions(), login.options()...)
	conn, err := nats.Connect(f.urls, append(options,
		nats.Name("unless"), nats.Timeout(connectTimeout), nats.MaxReconnects(-1),
		// Credentials that are refused while they are being rotated must not close the connection for good.
		nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("NATS connection", "error", err)
		}),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			logger.Warn("NATS is away; reconnecting", "error", err)
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) { logger.Info("NATS is back", "address", conn.ConnectedAddr()) }),
	)...)
	if errors.Is(err, nats.ErrNoServers) {
		return nil, exit.WithHint(fmt.Errorf("cannot connect to NATS at %s, as no broker answers there", hosts),
			"Start the broker, or check --nats.")
	} else if err != nil {
		return nil, exit.WithHint(fmt.Errorf("connect to NATS at %s: %w", hosts, err),
			"Check --nats, the credentials (--nats-creds, --nats-nkey, UNLESS_NATS_TOKEN, UNLESS_NATS_USER) and, "+
				"for TLS, --nats-ca.")
	}
	login.conn.Store(conn)
	var js jetstream.JetStream
	if f.domain == "" {
		js, err = jetstream.New(conn)
	} else {
		js, err = jetstream.NewWithDomain(conn, f.domain)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &connection{js: js, shared: js, close: func() error {
		// Acknowledgements that are still buffered would otherwise be delivered again.
		_ = conn.FlushTimeout(time.Second)
		conn.Close()
		return nil
	}}, nil
}

// passwordOptions takes passwords from the environment, as any user of the machine can read flags.
func passwordOptions() (options []nats.Option) {
	if token := os.Getenv("UNLESS_NATS_TOKEN"); token != "" {
		options = append(options, nats.Token(token))
	}
	if user := os.Getenv("UNLESS_NATS_USER"); user != "" {
		options = append(options, nats.UserInfo(user, os.Getenv("UNLESS_NATS_PASSWORD")))
	}
	return options
}

// natsHosts returns the part of the URLs that is safe to print. It refuses those that
// the client would quote in an error, or in which it would take a password for a host.
func natsHosts(urls string) (string, error) {
	var hosts []string
	for address := range strings.SplitSeq(urls, ",") {
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		parsed, err := url.Parse(address)
		if err != nil || parsed.Hostname() == "" || strings.Contains(urls, "@") && parsed.User == nil {
			return "", exit.Usagef("--nats must be URLs such as nats://127.0.0.1:4222; " +
				"percent-encode special characters in credentials, " +
				"or put them in UNLESS_NATS_USER and UNLESS_NATS_PASSWORD")
		}
		hosts = append(hosts, parsed.Host)
	}
	return strings.Join(hosts, ", "), nil
}
