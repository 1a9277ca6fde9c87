package faultproxy

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) (*Proxy, net.Listener) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	proxy, err := Start(listener.Addr().String())
	check(t, err)
	t.Cleanup(proxy.Close)
	return proxy, listener
}

// connect returns both ends of a connection through the proxy.
func connect(t *testing.T, proxy *Proxy, listener net.Listener) (client, server net.Conn) {
	t.Helper()
	client, err := net.Dial("tcp", proxy.Addr())
	check(t, err)
	server, err = listener.Accept()
	check(t, err)
	for _, end := range []net.Conn{client, server} {
		check(t, end.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { end.Close() })
	}
	return client, server
}

func passes(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	check(t, err)
	got := make([]byte, len(text))
	_, err = io.ReadFull(to, got)
	check(t, err)
	if string(got) != text {
		t.Fatalf("got %q, want %q", got, text)
	}
}

func endsEmpty(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q, %v; want a closed connection", got, err)
	}
}

func TestRefuseKeepsOpenConnectionsAndCutEndsThem(t *testing.T) {
	proxy, listener := start(t)
	client, server := connect(t, proxy, listener)
	passes(t, client, server, "request")

	proxy.Refuse()
	refused, _ := connect(t, proxy, listener)
	endsEmpty(t, refused)
	passes(t, server, client, "answer")

	proxy.Cut()
	endsEmpty(t, client)
	endsEmpty(t, server)

	proxy.Heal()
	client, server = connect(t, proxy, listener)
	passes(t, client, server, "again")
}

func TestDelayHoldsBytesBackInBothDirections(t *testing.T) {
	const delay = 30 * time.Millisecond
	proxy, listener := start(t)
	client, server := connect(t, proxy, listener)
	proxy.Delay(delay)
	began := time.Now()
	passes(t, client, server, "request")
	passes(t, server, client, "answer")
	if took := time.Since(began); took < 2*delay {
		t.Fatalf("a round trip took %s, want at least %s", took, 2*delay)
	}
}

func TestSwallowedAnswersNeverArriveWhileRequestsDo(t *testing.T) {
	proxy, listener := start(t)
	client, server := connect(t, proxy, listener)
	proxy.SwallowAnswers()
	passes(t, client, server, "request")
	_, err := io.WriteString(server, "answer")
	check(t, err)
	check(t, server.Close())
	endsEmpty(t, client)
}

func TestAMalformedTargetIsRefused(t *testing.T) {
	if proxy, err := Start("not an address"); err == nil {
		proxy.Close()
		t.Fatal("the proxy started")
	}
}
