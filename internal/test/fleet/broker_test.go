package fleet

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
)

const loopback = "127.0.0.1"

func newBroker(t *testing.T) jetstream.JetStream {
	t.Helper()
	return testkit.Broker(t, embedded.Config{}).JetStream()
}

// node is a nats-server on loopback, which is stopped when the test ends.
type node struct {
	*server.Server
	options *server.Options
}

func startNode(t *testing.T, options *server.Options) *node {
	t.Helper()
	options.Host, options.Port, options.NoSigs, options.NoLog = loopback, server.RANDOM_PORT, true, true
	if options.JetStream {
		options.StoreDir = t.TempDir()
	}
	n := &node{options: options}
	n.start(t)
	t.Cleanup(n.stop)
	return n
}

// start gives a node that was stopped its old data, and a new port.
func (n *node) start(t *testing.T) {
	t.Helper()
	n.Server = testkit.Must(server.NewServer(n.options.Clone()))(t)
	n.Start()
	if !n.ReadyForConnections(testkit.Patience) {
		t.Fatal("the server did not start")
	}
}

func (n *node) stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// nodeFromFile starts a server on the text of a configuration file.
func nodeFromFile(t *testing.T, config string) *node {
	t.Helper()
	options := &server.Options{}
	testkit.Check(t, options.ProcessConfigString(config))
	return startNode(t, options)
}

// door lets a client find a node again after a restart, with no port to keep.
type door struct{ open chan *server.Server }

func newDoor(n *node) door {
	d := door{open: make(chan *server.Server, 1)}
	d.open <- n.Server
	return d
}

func (d door) leadTo(n *node) {
	<-d.open
	d.open <- n.Server
}

func (d door) InProcessConn() (net.Conn, error) {
	s := <-d.open
	d.open <- s
	return s.InProcessConn()
}

// startCluster does not wait for a leader: a scheduler must do that itself.
func startCluster(t *testing.T) (nodes []*node) {
	t.Helper()
	// A clustered server needs a route to start, so the first has one to a port that nothing answers.
	silent := testkit.Must(net.Listen("tcp", loopback+":0"))(t)
	t.Cleanup(func() { _ = silent.Close() })
	routes := []*url.URL{{Scheme: "nats", Host: silent.Addr().String()}}
	for i := range 3 {
		n := startNode(t, &server.Options{
			ServerName: fmt.Sprint("n", i), JetStream: true, Routes: routes,
			Cluster: server.ClusterOpts{Name: "fleet", Host: loopback, Port: server.RANDOM_PORT},
		})
		if nodes = append(nodes, n); i == 0 {
			routes = nil
		}
		routes = append(routes, &url.URL{Scheme: "nats", Host: n.ClusterAddr().String()})
	}
	return nodes
}

func connect(t *testing.T, address string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	options = append([]nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond), nats.Timeout(testkit.Patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)
	conn := testkit.Must(nats.Connect(address, options...))(t)
	t.Cleanup(conn.Close)
	return testkit.Must(jetstream.New(conn))(t)
}

func connectByProxy(t *testing.T, n *node) (jetstream.JetStream, *faultproxy.Proxy) {
	t.Helper()
	proxy := testkit.Must(faultproxy.Start(n.Addr().String()))(t)
	t.Cleanup(proxy.Close)
	return connect(t, proxy.Addr()), proxy
}

func streamName(part string) string { return "UNLESS_default_" + part }

func stream(t *testing.T, js jetstream.JetStream, part string) jetstream.Stream {
	t.Helper()
	return testkit.Must(js.Stream(t.Context(), streamName(part)))(t)
}

// usage is what streams hold.
type usage struct{ messages, bytes uint64 }

func usageOf(t *testing.T, js jetstream.JetStream, subject string) (total usage) {
	t.Helper()
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		if server.SubjectsCollide(info.Config.Subjects[0], subject) {
			total.messages += info.State.Msgs
			total.bytes += info.State.Bytes
		}
	}
	testkit.Check(t, streams.Err())
	return total
}

// timelineRecords counts the log's records without the store's own, such as the floors.
func timelineRecords(t *testing.T, js jetstream.JetStream) (total uint64) {
	t.Helper()
	for name := range js.StreamNames(t.Context(), jetstream.WithStreamListSubject(allLogs)).Name() {
		info := testkit.Must(testkit.Must(js.Stream(t.Context(), name))(t).Info(t.Context(), jetstream.WithSubjectFilter(">")))(t)
		for subject, count := range info.State.Subjects {
			if !strings.Contains(subject, ".$log.") {
				total += count
			}
		}
	}
	return total
}

func awaitRecords(t *testing.T, js jetstream.JetStream, want uint64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the timelines have %d records", want), func() bool { return timelineRecords(t, js) == want })
}

const allLogs = "unless.default.log.>"
