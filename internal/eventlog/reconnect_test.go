package eventlog_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/faultproxy"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func kindOver(t *testing.T, address string, options ...nats.Option) (*scheduler.Kind[string], *nats.Conn) {
	conn := testkit.Must(nats.Connect(address, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond))...))(t)
	t.Cleanup(conn.Close)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 1})
	return testkit.Must(scheduler.Define[string](s, "expire"))(t), conn
}

func TestAWriteInFlightAtAForcedReconnectKeepsItsOutcome(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	observer, _ := kindOver(t, broker.URL())
	proxy := testkit.Must(faultproxy.Start(strings.TrimPrefix(broker.URL(), "nats://")))(t)
	t.Cleanup(proxy.Close)
	expire, conn := kindOver(t, proxy.Addr())

	proxy.SwallowAnswers()
	outcome := make(chan action.Outcome, 1)
	go func() {
		result, err := expire.Schedule(context.WithoutCancel(t.Context()), "res-42", "hold", scheduler.After(time.Hour))
		if err != nil {
			t.Error(err)
		}
		outcome <- result.Outcome
	}()
	testkit.Eventually(t, "the write lands", func() bool {
		return len(testkit.Must(observer.Timeline(t.Context(), "res-42"))(t).Actions) > 0
	})
	testkit.Check(t, conn.ForceReconnect())
	proxy.Heal()
	if got := testkit.Receive(t, outcome); got != action.Scheduled {
		t.Errorf("the outcome is %q, want %q", got, action.Scheduled)
	}
}

// A key's first write expects no record, so no link shows that it once stood before the erase's marker.
func TestAFirstWriteThatWasErasedBeforeItsAnswerCameIsNotDecidedAgain(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	eraser, _ := kindOver(t, broker.URL())
	proxy := testkit.Must(faultproxy.Start(strings.TrimPrefix(broker.URL(), "nats://")))(t)
	t.Cleanup(proxy.Close)
	expire, conn := kindOver(t, proxy.Addr())

	proxy.SwallowAnswers()
	returned := make(chan error, 1)
	go func() {
		_, err := expire.Schedule(context.WithoutCancel(t.Context()), "res-42", "hold", scheduler.After(time.Hour))
		returned <- err
	}()
	testkit.Eventually(t, "the write lands", func() bool {
		return len(testkit.Must(eraser.Timeline(t.Context(), "res-42"))(t).Actions) > 0
	})
	testkit.Must(eraser.Erase(t.Context(), "res-42"))(t)
	testkit.Check(t, conn.ForceReconnect())
	proxy.Heal()
	err := testkit.Receive(t, returned)
	if _, unknown := errors.AsType[*scheduler.UnknownOutcomeError](err); !unknown {
		t.Errorf("the schedule returned the error %v, want an unknown outcome", err)
	}
	if back := testkit.Must(eraser.Timeline(t.Context(), "res-42"))(t).Actions; len(back) > 0 {
		t.Errorf("the erased action is back: %v", back)
	}
}

// largeWrite is more than a NATS client buffers, so the caller itself writes it to the socket.
const largeWrite = 64 << 10

// snapper dials sockets, one of which breaks under the first large write.
type snapper struct{ snapped atomic.Bool }

type snapping struct {
	net.Conn
	by *snapper
}

func (s *snapper) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return snapping{conn, s}, err
}

func (s snapping) Write(data []byte) (int, error) {
	if len(data) >= largeWrite && !s.by.snapped.Swap(true) {
		s.Close()
	}
	return s.Conn.Write(data)
}

func TestASocketThatBreaksUnderAWriteIsWaitedOut(t *testing.T) {
	t.Parallel()
	var dialer snapper
	expire, _ := kindOver(t, testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"}).URL(), nats.SetCustomDialer(&dialer))
	result := testkit.Must(expire.Schedule(t.Context(), "res-42", strings.Repeat("x", largeWrite), scheduler.After(time.Hour)))(t)
	if result.Outcome != action.Scheduled || !dialer.snapped.Load() {
		t.Errorf("the outcome is %q, and the socket broke: %t; want scheduled after a break", result.Outcome, dialer.snapped.Load())
	}
}
