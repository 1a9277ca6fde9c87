// Package faultproxy is a loopback TCP proxy for tests, which breaks connections on request.
//
// A NATS client learns the other addresses of a cluster and would go round the
// proxy: give the servers no_advertise.
package faultproxy

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	chunkSize    = 32 << 10
	chunksQueued = 256 // in each direction of a connection; a sender that is further ahead waits
	dialTimeout  = 5 * time.Second
)

// Proxy passes connections on to one server. Its methods are safe for concurrent use.
type Proxy struct {
	listener net.Listener
	dial     func() (net.Conn, error)
	running  sync.WaitGroup

	mu         sync.Mutex
	links      map[*link]struct{}
	refusing   bool
	swallowing bool
	closed     bool
	delay      time.Duration
}

// link is one client's connection and its continuation to the server.
type link struct {
	client, server net.Conn
	done           chan struct{}
	cut            func()
	lostBytes      bool // guarded by the proxy's mutex
}

type chunk struct {
	data []byte
	due  time.Time
}

// Start listens on a free loopback port. The target is a loopback address such as
// "127.0.0.1:4222", and need not be listening yet.
func Start(target string) (*Proxy, error) {
	if address, err := netip.ParseAddrPort(target); err != nil || !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("faultproxy: the target %q is not a loopback address and port", target)
	}
	return StartWith(func() (net.Conn, error) { return net.DialTimeout("tcp", target, dialTimeout) })
}

// StartWith is like Start, for a server that takes more to reach, such as one in another network namespace.
func StartWith(dial func() (net.Conn, error)) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("faultproxy: %w", err)
	}
	p := &Proxy{listener: listener, dial: dial, links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes the open connections. Bytes on their way are lost.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
}

// Refuse closes each new connection at once, until Heal. Open ones stay: for an outage, Cut next.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
}

// Delay holds bytes back for that long in each direction, until Heal. Their order stays.
func (p *Proxy) Delay(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = delay
}

// SwallowAnswers drops what the server sends, until Heal. What clients send still arrives.
func (p *Proxy) SwallowAnswers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swallowing = true
}

// Heal ends every fault. It cuts the connections that had an answer swallowed,
// since TCP never delivers a stream with a hole in it.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing, p.swallowing, p.delay = false, false, 0
	for l := range p.links {
		if l.lostBytes {
			l.cut()
		}
	}
}

// Close stops listening, cuts all connections and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close() // fails only if it is closed already
	p.Cut()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := p.dial()
	if err != nil {
		return
	}
	l := &link{client: client, server: server, done: make(chan struct{})}
	l.cut = sync.OnceFunc(func() {
		close(l.done)
		_, _ = client.Close(), server.Close()
	})
	defer l.cut()
	if !p.admit(l) {
		return
	}
	requests, answers := make(chan chunk, chunksQueued), make(chan chunk, chunksQueued)
	var pumps sync.WaitGroup
	pumps.Go(func() { p.read(l, client, requests) })
	pumps.Go(func() { p.read(l, server, answers) })
	pumps.Go(func() { l.write(server, requests) })
	pumps.Go(func() { l.write(client, answers) })
	pumps.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing || p.closed {
		return false
	}
	p.links[l] = struct{}{}
	return true
}

func (p *Proxy) read(l *link, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	buffer := make([]byte, chunkSize)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		due, passes := p.fate(l, from)
		if !passes {
			continue
		}
		select {
		case queue <- chunk{data: append([]byte(nil), buffer[:n]...), due: due}:
		case <-l.done:
			return
		}
	}
}

// fate says whether bytes that were just read are passed on, and when.
func (p *Proxy) fate(l *link, from net.Conn) (due time.Time, passes bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.swallowing && from == l.server {
		l.lostBytes = true
		return time.Time{}, false
	}
	return time.Now().Add(p.delay), true
}

// write ends the link once the sender has gone and all its bytes are delivered.
func (l *link) write(to net.Conn, queue <-chan chunk) {
	defer l.cut()
	for next := range queue {
		if wait := time.Until(next.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.done:
				return
			}
		}
		if _, err := to.Write(next.data); err != nil {
			return
		}
	}
}
