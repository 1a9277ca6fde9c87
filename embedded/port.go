package embedded

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// acceptAgainAfter is the rest after a failure to accept, such as for lack of file descriptors.
const acceptAgainAfter = 100 * time.Millisecond

// port takes the place of the server's own, whose output could not be held. It joins each client to an
// in-process connection.
type port struct {
	listener net.Listener
	broker   nats.InProcessConnProvider
	logger   *slog.Logger
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func openPort(ctx context.Context, address string, broker nats.InProcessConnProvider, logger *slog.Logger) (*port, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &port{listener: listener, broker: broker, logger: logger, stop: stop}
	p.running.Go(func() { p.accept(open) })
	return p, nil
}

func (p *port) number() int { return p.listener.Addr().(*net.TCPAddr).Port }

func (p *port) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			p.logger.WarnContext(ctx, "the embedded broker could not accept a connection", "error", err)
			time.Sleep(acceptAgainAfter)
		default:
			p.running.Go(func() { p.serve(ctx, client) })
		}
	}
}

// serve copies both ways until either side ends. The server logs whatever is wrong with a client.
func (p *port) serve(ctx context.Context, client net.Conn) {
	broker, err := p.broker.InProcessConn()
	if err != nil {
		_ = client.Close() // The server has stopped.
		return
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	p.running.Go(func() {
		_, _ = io.Copy(broker, client)
		end()
	})
	p.running.Go(func() {
		_, err := io.Copy(impatientWriter{client}, broker)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			p.logger.WarnContext(ctx, "the embedded broker drops a client that does not read", "client", client.RemoteAddr())
		}
		end()
	})
	<-ctx.Done()
	_ = client.Close()
	_ = broker.Close()
}

// impatientWriter gives up on a client that has stopped reading, as the server would.
type impatientWriter struct{ client net.Conn }

func (w impatientWriter) Write(p []byte) (int, error) {
	if err := w.client.SetWriteDeadline(time.Now().Add(server.DEFAULT_FLUSH_DEADLINE)); err != nil {
		return 0, err
	}
	return w.client.Write(p)
}

func (p *port) close() {
	_ = p.listener.Close()
	p.stop()
	p.running.Wait()
}
