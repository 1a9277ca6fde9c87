//go:build fault && linux

package fault

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	threadsNetwork = "/proc/thread-self/ns/net"
	dialPatience   = 5 * time.Second
)

// network is a network namespace. It has no name, and only an open file keeps it, so it goes however the test ends.
type network struct{ file *os.File }

func newNetwork(t *testing.T) network {
	var n network
	leave := func() error { return unix.Unshare(unix.CLONE_NEWNET) }
	testkit.Check(t, elsewhere(leave, func() (err error) {
		n.file, err = os.Open(threadsNetwork)
		return err
	}))
	t.Cleanup(func() { n.file.Close() })
	testkit.Check(t, n.call("ip link set lo up"))
	return n
}

// elsewhere does something on a thread that has left its network namespace, and then brings the thread back.
func elsewhere(leave, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open(threadsNetwork)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	if err = leave(); err == nil {
		err = do()
	}
	if stuck := (network{home}).enter(); stuck != nil {
		return errors.Join(err, stuck) // The thread stays locked, so it ends with its goroutine.
	}
	runtime.UnlockOSThread()
	return err
}

func (n network) enter() error {
	return os.NewSyscallError("setns", unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET))
}

// within does something in the namespace. The sockets and processes that it makes stay there.
func (n network) within(do func() error) error { return elsewhere(n.enter, do) }

// dial reaches an address of the namespace from inside, so no partition is in its way.
func (n network) dial(address string) (conn net.Conn, err error) {
	err = n.within(func() error {
		conn, err = net.DialTimeout("tcp", address, dialPatience)
		return err
	})
	return conn, err
}

// path is how another program can name the namespace.
func (n network) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

// call runs a command in the namespace. Its words have spaces between them, and none within.
func (n network) call(format string, arguments ...any) error {
	line := fmt.Sprintf(format, arguments...)
	words := strings.Fields(line)
	return n.within(func() error {
		output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", line, err, output)
		}
		return nil
	})
}

// router joins the machines' networks. It loses packets in silence, so neither end is told of a partition.
// One goroutine at a time may use it.
type router struct {
	network
	t *testing.T
	// repairs has the commands that end the present faults.
	repairs []string
}

// routerIP, like the machines' addresses, is of a range that is set aside for examples.
const routerIP = "192.0.2.254"

func newRouter(t *testing.T) *router {
	r := &router{network: newNetwork(t), t: t}
	// A check of the way back would make every partition two-sided.
	settings := map[string]string{"ip_forward": "1", "conf/all/rp_filter": "0", "conf/default/rp_filter": "0"}
	for name, value := range settings {
		testkit.Check(t, r.within(func() error { return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0) }))
	}
	return r
}

// plugIn gives a machine a cable of its own to the router.
func (r *router) plugIn(m *machine) {
	testkit.Check(r.t, errors.Join(
		r.call("ip link add name %s type veth peer name eth0 netns %s", m.cable, m.network.path()),
		r.call("ip address add %s peer %s dev %s", routerIP, m.ip, m.cable),
		r.call("ip link set %s up", m.cable),
		m.network.call("ip address add %s peer %s dev eth0", m.ip, routerIP),
		m.network.call("ip link set eth0 up"),
		m.network.call("ip route add default via %s", routerIP),
	))
}

// drop loses the packets that go one way between two machines.
func (r *router) drop(from, to *machine) {
	rule := fmt.Sprintf("from %s to %s blackhole", from.ip, to.ip)
	r.harm("ip rule add "+rule, "ip rule delete "+rule)
}

// congest makes the packets for a machine queue for up to 400 ms, and loses those that would wait longer.
func (r *router) congest(m *machine) {
	queue := fmt.Sprintf("dev %s root", m.cable)
	r.harm("tc qdisc add "+queue+" tbf rate 2mbit burst 16k latency 400ms", "tc qdisc delete "+queue)
}

func (r *router) harm(command, repair string) {
	report(r.t, r.call("%s", command))
	r.repairs = append(r.repairs, repair)
}

func (r *router) heal() {
	for _, repair := range r.repairs {
		report(r.t, r.call("%s", repair))
	}
	r.repairs = nil
}
