// Package embedded runs a real NATS server inside the process, on a data
// folder, so that a program needs nothing installed.
//
// A folder serves one process. Three processes, each with its own folder, make a cluster: see [Config.Peers].
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Sync says when the broker makes writes safe against a power cut.
type Sync string

const (
	// SyncAlways syncs a write to disk before it acknowledges it, or shows it to any
	// client. Writes that arrive together share a sync. It is the default.
	SyncAlways Sync = "always"
	// SyncInterval acknowledges first and syncs soon after. It survives a killed
	// process, but a power cut may lose the last second.
	SyncInterval Sync = "interval"
)

// Config describes a broker. Only Dir is needed.
type Config struct {
	// Dir is the data folder. It is made if it is missing.
	Dir string
	// Sync is [SyncAlways] by default.
	Sync Sync
	// Listen is a host:port on which other NATS clients may connect, with no
	// authentication; port 0 picks a free one. By default no port is open.
	Listen string
	// MaxBytes limits the stored data. The default is three quarters of the free
	// disk. Near the limit new schedules are refused, while cancels and completions go on.
	// A folder that is already full at the start gets an eighth more, so that it can be cleaned.
	// On a cluster it limits this node's copy, and the lowest limit of the three applies.
	MaxBytes int64

	// Peers makes this broker a node of a cluster, which keeps three copies and works on while any one node is down.
	// It has the host:port of all three nodes, in the same order on each. The names need not resolve yet.
	Peers []string
	// PeerListen is the host:port on which this node listens for its peers, such as ":7421".
	PeerListen string
	// ClusterSecret has at least 32 random characters, and is the same on every node. The nodes
	// derive their TLS keys from it. Whoever knows it and can reach a node can read and change all data.
	ClusterSecret string

	// Logger gets the server's warnings and errors. The default is [slog.Default].
	Logger *slog.Logger
}

// Broker is a running server, with a connection to it.
type Broker struct {
	folder *folder
	server *server.Server
	log    *serverLog
	// node is nil if the broker runs alone.
	node *node
	// syncing is nil if the server has to sync each write itself.
	syncing *syncing
	conn    *nats.Conn
	js      jetstream.JetStream
	url     string
	close   func() error
}

// Start opens the folder and returns once the broker serves. If another process
// has the folder, it returns [ErrFolderInUse] at once.
//
// A node of a cluster waits for one of its peers, or for both if the cluster is new, and logs whom it waits for.
func Start(ctx context.Context, config Config) (*Broker, error) {
	config = config.trimmed()
	options, err := config.options()
	if err != nil {
		return nil, fmt.Errorf("embedded: %w", err)
	}
	b := &Broker{}
	if b.folder, err = openFolder(config.Dir); err != nil {
		return nil, err
	}
	if err := b.start(ctx, config, options, cmp.Or(config.Logger, slog.Default())); err != nil {
		err = fmt.Errorf("embedded: start the broker on %s: %w", config.Dir, err)
		return nil, errors.Join(err, b.stop(), b.folder.unlock())
	}
	b.close = sync.OnceValue(func() error {
		err := b.stop()
		if err == nil {
			err = b.folder.markClosed()
		}
		return errors.Join(err, b.folder.unlock())
	})
	return b, nil
}

// JetStream returns the handle to give to a scheduler.
func (b *Broker) JetStream() jetstream.JetStream { return b.js }

// URL returns the address for other clients, or "" if no port is open.
func (b *Broker) URL() string { return b.url }

// Close stops the broker and frees the folder. Let each scheduler's Run return first.
// It returns an error if any sync has failed.
func (b *Broker) Close() error { return b.close() }

// trimmed drops the spaces and line ends that come with a list or a secret from a file.
func (c Config) trimmed() Config {
	c.ClusterSecret = strings.TrimSpace(c.ClusterSecret)
	c.Peers = slices.Clone(c.Peers)
	for i, peer := range c.Peers {
		c.Peers[i] = strings.TrimSpace(peer)
	}
	return c
}

func (c Config) options() (*server.Options, error) {
	switch {
	case c.Dir == "":
		return nil, errors.New("a data folder is needed: set Dir")
	case c.Sync != "" && c.Sync != SyncAlways && c.Sync != SyncInterval:
		return nil, fmt.Errorf("sync must be always or interval, not %q", c.Sync)
	case c.MaxBytes < 0:
		return nil, fmt.Errorf("MaxBytes must not be negative, not %d", c.MaxBytes)
	}
	if err := c.checkCluster(); err != nil {
		return nil, err
	}
	options := &server.Options{
		// The name tells a scheduler how soon a write is on disk, which it needs to know before it removes an older copy.
		ServerName: "unless-embedded-sync-" + string(cmp.Or(c.Sync, SyncAlways)),
		JetStream:  true, StoreDir: c.Dir, JetStreamMaxStore: serverLimit,
		NoSigs: true, DontListen: c.Listen == "", DisableJetStreamBanner: true,
		// Also for SyncInterval: without this, the server renames unsynced files into place, and a power cut empties them.
		SyncAlways: true,
	}
	if c.Listen != "" {
		host, port, ok := splitAddress(c.Listen)
		if !ok {
			return nil, fmt.Errorf("listen must be host:port, not %q", c.Listen)
		}
		options.Host, options.Port = host, cmp.Or(port, server.RANDOM_PORT)
	}
	return options, nil
}

func splitAddress(address string) (host string, port int, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err == nil && portErr == nil
}

func (b *Broker) start(ctx context.Context, config Config, options *server.Options, logger *slog.Logger) error {
	if err := b.folder.checkUse(config.isClustered()); err != nil {
		return err
	}
	torn, err := mendFolder(config.Dir, b.folder.crashed(), logger)
	if err != nil {
		return err
	}
	if err := b.folder.markOpen(); err != nil {
		return err
	}
	if config.isClustered() {
		return b.startNode(ctx, config, options, logger)
	}
	return b.startAlone(ctx, config, options, torn, logger)
}

// startNode leaves the syncs to the server, which shares them between the writes to a stream that has replicas.
func (b *Broker) startNode(ctx context.Context, config Config, options *server.Options, logger *slog.Logger) (err error) {
	if b.node, err = newNode(ctx, config, b.folder, logger); err != nil {
		return err
	}
	b.node.configure(options, config.PeerListen)
	if err := b.startServer(ctx, options, logger); err != nil {
		return err
	}
	if err := b.connect(b.server, logger, nats.Token(options.Authorization)); err != nil {
		return err
	}
	own, err := b.findLimit(ctx, config, logger)
	if err != nil {
		return err
	}
	limits, err := b.shareLimit(own, logger)
	if err != nil {
		return err
	}
	b.node.watch(ctx, b.server, limits.announce)
	return b.node.awaitLeader(ctx, b.server, b.log)
}

func (b *Broker) startAlone(
	ctx context.Context, config Config, options *server.Options, torn map[string]int, logger *slog.Logger,
) error {
	syncsAlways := config.Sync != SyncInterval
	cannotShare := checkServer(server.VERSION)
	holdsPort := config.Listen != "" && syncsAlways && cannotShare == nil
	options.DontListen = options.DontListen || holdsPort
	if err := b.startServer(ctx, options, logger); err != nil {
		return err
	}
	limit, err := b.findLimit(ctx, config, logger)
	if err != nil {
		return err
	}
	if err := setLimit(b.server, limit); err != nil {
		return err
	}
	var door nats.InProcessConnProvider = b.server
	if cannotShare == nil {
		b.syncing = startSyncing(b.server, config.Sync, logger)
		door = b.syncing
	} else {
		reportNoSharedSync(logger, cannotShare)
	}
	if err := b.connect(door, logger); err != nil {
		return err
	}
	if err := noteTornWrites(ctx, b.js, torn); err != nil {
		return err
	}
	if err := b.folder.recover(ctx, b.js, syncsAlways, logger); err != nil {
		return err
	}
	if b.syncing != nil {
		err = b.syncing.adoptStreams(ctx, b.js)
	}
	if err == nil && holdsPort {
		b.url, err = b.syncing.listen(ctx, config.Listen, logger)
	}
	return err
}

func (b *Broker) startServer(ctx context.Context, options *server.Options, logger *slog.Logger) (err error) {
	if b.server, err = server.NewServer(options); err != nil {
		return err
	}
	b.log = &serverLog{logger: logger, folder: b.folder}
	b.server.SetLogger(b.log, false, false)
	b.server.Start()
	for b.log.failure() == nil && ctx.Err() == nil && !b.server.ReadyForConnections(10*time.Millisecond) {
	}
	if err := cmp.Or(b.log.failure(), ctx.Err()); err != nil {
		return err
	}
	if !options.DontListen && options.Authorization == "" {
		b.url = b.server.ClientURL()
	}
	return nil
}

func (b *Broker) connect(door nats.InProcessConnProvider, logger *slog.Logger, options ...nats.Option) (err error) {
	options = append(options, nats.InProcessServer(door), nats.Name("unless"), nats.MaxReconnects(-1),
		nats.ReconnectWait(100*time.Millisecond), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("embedded broker connection", "error", err)
		}))
	if b.conn, err = nats.Connect("", options...); err != nil {
		return err
	}
	if b.js, err = jetstream.New(b.conn); err != nil {
		return err
	}
	return b.answerQuestions()
}

// stop returns nil only if all is on disk.
func (b *Broker) stop() error {
	if b.node != nil {
		b.node.close()
	}
	if b.conn != nil {
		// Acknowledgements that are still buffered would otherwise be delivered again, later.
		_ = b.conn.FlushTimeout(time.Second)
		b.conn.Close()
	}
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
	if b.syncing != nil {
		return b.syncing.close()
	}
	return nil
}
