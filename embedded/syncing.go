package embedded

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// syncInterval leaves half of the second that [SyncInterval] may lose for the sync itself.
const syncInterval = 500 * time.Millisecond

// syncing puts a shared sync to work on a server that runs alone. Without it, the server syncs each write.
type syncing struct {
	server *server.Server
	shared *sharedSync
	// holds is true for [SyncAlways], where the clients' reads start the rounds. Otherwise a ticker does.
	holds   bool
	port    *port
	stop    chan struct{}
	running sync.WaitGroup
}

func startSyncing(srv *server.Server, mode Sync, logger *slog.Logger) *syncing {
	s := &syncing{server: srv, holds: mode != SyncInterval, stop: make(chan struct{})}
	s.shared = newSharedSync(srv.GlobalAccount(), logger, func() { go srv.Shutdown() })
	if !s.holds {
		s.running.Go(func() { s.shared.syncEvery(syncInterval, s.stop) })
	}
	return s
}

// InProcessConn is the only way to the server while its output is held.
func (s *syncing) InProcessConn() (net.Conn, error) {
	conn, err := s.server.InProcessConn()
	if err != nil || !s.holds {
		return conn, err
	}
	return hold(conn, s.shared.sync), nil
}

// SharesSyncs tells the writers on the broker's own connection that an atomic batch would save them nothing.
func (s *syncing) SharesSyncs() {}

// listen opens the port for held connections, and returns its URL.
func (s *syncing) listen(ctx context.Context, address string, logger *slog.Logger) (url string, err error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	if s.port, err = openPort(ctx, address, s, logger); err != nil {
		return "", err
	}
	return "nats://" + net.JoinHostPort(cmp.Or(host, server.DEFAULT_HOST), strconv.Itoa(s.port.number())), nil
}

// adoptStreams shares the syncs of the present streams, and of those that are made later.
func (s *syncing) adoptStreams(ctx context.Context, js jetstream.JetStream) error {
	const created = server.JSAdvisoryStreamCreatedPre + "."
	_, err := js.Conn().Subscribe(created+"*", func(advisory *nats.Msg) {
		s.shared.adopt(strings.TrimPrefix(advisory.Subject, created))
	})
	if err != nil {
		return err
	}
	names := js.StreamNames(ctx)
	for name := range names.Name() {
		s.shared.adopt(name)
	}
	return names.Err()
}

// close needs the server to have stopped. It returns nil only if all is on disk.
func (s *syncing) close() error {
	if s.port != nil {
		s.port.close()
	}
	close(s.stop)
	s.running.Wait()
	return s.shared.close()
}
