package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
)

// The limits for slow and greedy clients.
const (
	headerTimeout = 5 * time.Second
	readTimeout   = 30 * time.Second
	// writeTimeout runs from the end of the header. Event streams renew it with every write.
	writeTimeout   = 90 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 64 << 10
	// maxConnections leaves 2,000 for commands when claims, heartbeats, waiters and event streams are all at their limits.
	maxConnections = 10_000
	// drainTimeout is how long requests under way may take when the server stops.
	drainTimeout = 10 * time.Second
)

type httpFlags struct {
	address           string
	certFile, keyFile string
	allowedHosts      []string
}

func (f *httpFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "listen", client.DefaultAddress,
		"the `host:port` of the API and the dashboard; port 0 picks a free one")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the `file` with the key of --tls-cert")
	flags.StringArrayVar(&f.allowedHosts, "allow-host", nil,
		"a host `name` to answer to without a token, besides loopback, or that of a proxy in front; may be repeated")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// listen returns the listener and its URL. Without a token, it never binds an address off loopback.
func (f *httpFlags) listen(s *settings) (listener net.Listener, url string, err error) {
	address, err := net.ResolveTCPAddr("tcp", f.address)
	if err != nil {
		return nil, "", exit.Usagef("--listen must be host:port, such as %s: %w", client.DefaultAddress, err)
	}
	if !s.hasToken() && !address.IP.IsLoopback() {
		err := fmt.Errorf("%s can be reached from other machines, so the server needs a token", f.address)
		return nil, "", exit.WithHint(err,
			"Set one with: export UNLESS_TOKEN=$(openssl rand -hex 32). Or name tokens in the --config file, "+
				"or listen on %s.", client.DefaultAddress)
	}
	if listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, "", exit.WithHint(err, "Is a server running already? Choose another port with --listen.")
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if s.certificate.Get() != nil {
		latest := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Get(), nil }
		secure := &tls.Config{GetCertificate: latest}
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}

// serveHTTP serves until the context ends, and then lets the requests under way finish.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	logger.Warn("requests that were still under way are cut off", "after", drainTimeout)
	return server.Close()
}
