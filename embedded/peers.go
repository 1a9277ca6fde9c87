package embedded

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	greetTimeout = 2 * time.Second
	// A node that cannot find itself looks again after searchEvery, and says so after every searchesPerReport.
	searchEvery       = 500 * time.Millisecond
	searchesPerReport = 20
)

// nodeName names a node by its position among the peers. A node that has lost its disk, or has a new
// address, is then still the member that the others know, and no one has to remove an old one.
func nodeName(position int) string { return "node-" + strconv.Itoa(position+1) }

// greeting is how an address has answered: with the name in its certificate, or not at all.
type greeting struct {
	name string
	err  error
}

func greet(ctx context.Context, address string, secure *tls.Config) greeting {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: secure}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return greeting{err: errors.New("it has another cluster secret")}
	}
	if err != nil {
		return greeting{err: err}
	}
	defer conn.Close()
	return greeting{name: conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName}
}

func greetAll(ctx context.Context, addresses []string, secure *tls.Config) []greeting {
	greetings := make([]greeting, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { greetings[i] = greet(ctx, address, secure) })
	}
	asking.Wait()
	return greetings
}

func (g greeting) String() string {
	switch {
	case g.err != nil:
		return g.err.Error()
	case strings.HasPrefix(g.name, "node-"):
		return "it answers as " + g.name
	}
	return "it is starting"
}

// findPosition learns which of the peers this node is, by calling each and seeing where it answers itself.
// Unlike a comparison of addresses, that also works behind a forwarded port.
func findPosition(ctx context.Context, config Config, logger *slog.Logger) (int, error) {
	mark := rand.Text()
	secure, err := peerTLS(config.ClusterSecret, mark)
	if err != nil {
		return 0, err
	}
	listener, err := tls.Listen("tcp", config.PeerListen, secure)
	if err != nil {
		return 0, fmt.Errorf("listen for peers: %w", err)
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	defer listener.Close()
	answering.Go(func() { answerGreetings(ctx, listener, &answering) })

	isSelf := func(g greeting) bool { return g.name == mark }
	for search := 0; ctx.Err() == nil; search++ {
		greetings := greetAll(ctx, config.Peers, secure)
		if position := slices.IndexFunc(greetings, isSelf); position >= 0 {
			return position, checkGreetings(config.Peers, greetings, position)
		}
		if search%searchesPerReport == 0 {
			logger.WarnContext(ctx, "waiting for one of the peers' addresses to lead to this node",
				"listening_on", config.PeerListen, "peers", describeGreetings(config.Peers, greetings))
		}
		_ = pause(ctx, searchEvery)
	}
	return 0, fmt.Errorf("none of the peers %s leads to this node, which listens on %s: %w",
		strings.Join(config.Peers, ", "), config.PeerListen, ctx.Err())
}

func answerGreetings(ctx context.Context, listener net.Listener, answering *sync.WaitGroup) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptAgainAfter)
			continue
		}
		answering.Go(func() {
			defer conn.Close()
			ctx, cancel := context.WithTimeout(ctx, greetTimeout)
			defer cancel()
			_ = conn.(*tls.Conn).HandshakeContext(ctx) // The caller reports what went wrong.
		})
	}
}

// checkGreetings refuses a list by which two nodes would have one name, or one node two.
func checkGreetings(peers []string, greetings []greeting, own int) error {
	for position, g := range greetings {
		switch {
		case position != own && g.name == greetings[own].name:
			return fmt.Errorf("the peers %s and %s both lead to this node", peers[own], peers[position])
		case strings.HasPrefix(g.name, "node-") && g.name != nodeName(position):
			return fmt.Errorf("the peer %s is %s of its cluster, but has place %d in this node's list: "+
				"one of the two has the peers in another order, and every node needs them in the same order", peers[position], g.name, position+1)
		}
	}
	return nil
}

func describeGreetings(addresses []string, greetings []greeting) string {
	var described []string
	for i, g := range greetings {
		described = append(described, fmt.Sprintf("%s (%s)", addresses[i], g))
	}
	return strings.Join(described, ", ")
}
