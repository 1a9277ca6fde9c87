package embedded_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// accepting reports whether any goroutine of this process is the accept loop of a NATS server.
func accepting() bool {
	stacks := make([]byte, 4<<20)
	return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "acceptConnections")
}

func TestNoPortIsOpenUnlessAsked(t *testing.T) {
	private := testkit.Broker(t, embedded.Config{})
	testkit.Must(private.JetStream().CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}))(t)
	if private.URL() != "" || accepting() {
		t.Fatalf("a port is open by default; the URL is %q", private.URL())
	}

	public := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(public.URL()))(t)
	defer conn.Close()
	testkit.Must(testkit.Must(jetstream.New(conn))(t).CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}))(t)
	testkit.Must(public.JetStream().KeyValue(t.Context(), "b"))(t)
	if !strings.HasPrefix(public.URL(), "nats://127.0.0.1:") || !accepting() {
		t.Fatalf("not listening where asked; the URL is %q", public.URL())
	}
}

func TestAFolderServesOneBrokerAtATimeAndKeepsItsData(t *testing.T) {
	for _, sync := range []embedded.Sync{embedded.SyncAlways, embedded.SyncInterval} {
		config := embedded.Config{Dir: filepath.Join(t.TempDir(), "not yet", "made"), Sync: sync}
		first := testkit.Broker(t, config)
		bucket := testkit.Must(first.JetStream().CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}))(t)

		// A start that waited for the folder would never return.
		_, err := embedded.Start(t.Context(), config)
		if !errors.Is(err, embedded.ErrFolderInUse) || !strings.Contains(err.Error(), config.Dir) {
			t.Fatalf("a second start gave %v", err)
		}
		testkit.Must(bucket.PutString(t.Context(), "key", "kept"))(t)
		testkit.Check(t, first.Close())

		second := testkit.Broker(t, config)
		testkit.Check(t, first.Close())
		if _, err := embedded.Start(t.Context(), config); !errors.Is(err, embedded.ErrFolderInUse) {
			t.Fatalf("closing the first broker again freed the folder of the second: %v", err)
		}
		bucket = testkit.Must(second.JetStream().KeyValue(t.Context(), "b"))(t)
		if value := testkit.Must(bucket.Get(t.Context(), "key"))(t).Value(); string(value) != "kept" {
			t.Fatalf("the value is %q", value)
		}
	}
}

func TestAStartThatFailsSaysWhyAndLeavesTheFolderFree(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(file, nil, 0o600))
	taken := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer taken.Close()

	for _, bad := range []struct {
		config embedded.Config
		cause  string
	}{
		{embedded.Config{}, "Dir"},
		{embedded.Config{Dir: file}, "data folder"},
		{embedded.Config{Dir: dir, Sync: "never"}, `always or interval, not "never"`},
		{embedded.Config{Dir: dir, MaxBytes: -1}, "MaxBytes"},
		{embedded.Config{Dir: dir, Listen: "127.0.0.1"}, "host:port"},
		{embedded.Config{Dir: dir, Listen: "127.0.0.1:nats"}, "host:port"},
		{embedded.Config{Dir: dir, Listen: "127.0.0.1:-1"}, "host:port"},
		{embedded.Config{Dir: dir, Listen: "127.0.0.1:65536"}, "host:port"},
		{embedded.Config{Dir: dir, Listen: taken.Addr().String()}, taken.Addr().String()},
	} {
		bad.config.Logger = testkit.Logger(t)
		broker, err := embedded.Start(t.Context(), bad.config)
		if err == nil {
			testkit.Check(t, broker.Close())
		}
		if err == nil || !strings.Contains(err.Error(), bad.cause) {
			t.Errorf("%+v gave %v, want an error that says %q", bad.config, err, bad.cause)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := embedded.Start(ended, embedded.Config{Dir: dir}); !errors.Is(err, context.Canceled) {
		t.Errorf("an ended context gave %v", err)
	}
	testkit.Broker(t, embedded.Config{Dir: dir})
}
