//go:build !windows

package embedded

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

var logConfig = jetstream.StreamConfig{Name: "UNLESS_a_LOG_0", Subjects: []string{"log"}}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that", what)
		}
	}
}

// adopted waits until the server leaves the syncs of a stream's appends to the shared sync.
func adopted(t *testing.T, broker *Broker, name string) (files *streamFiles) {
	t.Helper()
	shared := broker.syncing.shared
	eventually(t, "the syncs of "+name+" are shared", func() bool {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		at := slices.IndexFunc(shared.streams, func(s *streamFiles) bool { return s.name == name })
		if at >= 0 {
			files = shared.streams[at]
		}
		return at >= 0 && !files.store.syncAlways.Load() && files.store.syncOnFlush.Load()
	})
	return files
}

func TestTheServerInGoModGetsTheSharedSync(t *testing.T) {
	check(t, checkServer(server.VERSION))
	dir := t.TempDir()
	broker := start(t, Config{Dir: dir})
	must(broker.js.CreateStream(t.Context(), logConfig))(t)
	adopted(t, broker, logConfig.Name)

	changed := logConfig
	changed.Description = "a change makes the server sync each write again"
	must(broker.js.UpdateStream(t.Context(), changed))(t)
	must(broker.js.Publish(t.Context(), "log", nil))(t)
	adopted(t, broker, logConfig.Name)

	check(t, broker.Close())
	broker = start(t, Config{Dir: dir})
	adopted(t, broker, logConfig.Name)

	check(t, broker.js.DeleteStream(t.Context(), logConfig.Name))
	must(broker.js.CreateStream(t.Context(), logConfig))(t)
	if adopted(t, broker, logConfig.Name).isClosed() {
		t.Fatal("the deleted stream is still followed")
	}
}

func TestEveryStreamOfManyThatAreMadeAtOnceGetsTheSharedSync(t *testing.T) {
	broker := start(t, Config{Sync: SyncInterval})
	var names []string
	var making errgroup.Group
	for shard := range 50 {
		name := "UNLESS_a_LOG_" + strconv.Itoa(shard)
		names = append(names, name)
		making.Go(func() error {
			_, err := broker.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name})
			return err
		})
	}
	check(t, making.Wait())
	for _, name := range names {
		adopted(t, broker, name)
	}
}

func TestAServerThatDiffersIsLeftAlone(t *testing.T) {
	if err := checkServer("2.15.99"); err == nil || !strings.Contains(err.Error(), "2.15.99") {
		t.Errorf("another version gave %v", err)
	}
	for cause, store := range map[string]any{
		"no struct named mu": &struct{ lock sync.RWMutex }{},
		"is a sync.Mutex":    &struct{ mu sync.Mutex }{},
		"named fcfg":         &struct{ mu sync.RWMutex }{},
		"string has no":      "no pointer",
	} {
		if found, err := openFileStore(reflect.ValueOf(store)); found != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%T gave %v, want an error that says %q", store, err, cause)
		}
	}
}

func TestTheServerGoesOnSyncingTheStreamsThatCannotShare(t *testing.T) {
	broker := start(t, Config{})
	for _, config := range []jetstream.StreamConfig{
		{Name: "FOREIGN"},
		{Name: "UNLESS_a_BUCKET", MaxMsgsPerSubject: 1},
		{Name: "UNLESS_a_QUEUE", Retention: jetstream.WorkQueuePolicy},
		{Name: "UNLESS_a_MEMORY", Storage: jetstream.MemoryStorage},
	} {
		must(broker.js.CreateStream(t.Context(), config))(t)
		if store := must(findFileStore(broker.server.GlobalAccount(), config.Name))(t); store != nil {
			t.Errorf("%s would share its syncs", config.Name)
		}
	}
}

// syncedBuffer is a log that a test can read while the broker runs.
type syncedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestAWriteWhoseSyncFailsIsNeverAcknowledged(t *testing.T) {
	for name, listen := range map[string]string{"in the process": "", "by a port": "127.0.0.1:0"} {
		t.Run(name, func(t *testing.T) {
			var log syncedBuffer
			dir := t.TempDir()
			broker := start(t, Config{Dir: dir, Listen: listen, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			must(broker.js.CreateStream(t.Context(), logConfig))(t)
			files, conn := adopted(t, broker, logConfig.Name), broker.conn
			if listen != "" {
				conn = must(nats.Connect(broker.URL()))(t)
				defer conn.Close()
			}
			must(conn.Request("log", nil, time.Minute))(t)

			broker.syncing.shared.mu.Lock()
			check(t, files.newest.Close())
			broker.syncing.shared.mu.Unlock()
			answers := must(conn.SubscribeSync("answer"))(t)
			check(t, conn.PublishRequest("log", "answer", nil))
			eventually(t, "the client is cut off", func() bool { return !conn.IsConnected() })
			if count, _, _ := answers.Pending(); count > 0 {
				t.Error("the write was acknowledged")
			}

			broker.server.WaitForShutdown()
			if err := broker.Close(); err == nil || !strings.Contains(err.Error(), "sync stream "+logConfig.Name) {
				t.Errorf("the close gave %v", err)
			}
			if strings.Count(log.String(), "could not sync") != 1 || !exists(filepath.Join(dir, "unclosed")) {
				t.Errorf("the folder counts as closed, or the failure is not logged once:\n%s", log.String())
			}
		})
	}
}

func TestSyncByIntervalSyncsWithoutBeingAsked(t *testing.T) {
	broker := start(t, Config{Sync: SyncInterval})
	must(broker.js.CreateStream(t.Context(), logConfig))(t)
	files := adopted(t, broker, logConfig.Name)
	must(broker.js.Publish(t.Context(), "log", nil))(t)
	eventually(t, "the write is synced", func() bool {
		broker.syncing.shared.mu.Lock()
		defer broker.syncing.shared.mu.Unlock()
		return files.synced.last == 1
	})
}

func TestARoundSyncsJustWhatHasChanged(t *testing.T) {
	broker, ctx := start(t, Config{Sync: SyncInterval}), t.Context()
	config := logConfig
	config.MaxBytes, config.Discard = 100_000, jetstream.DiscardNew // This makes a block 32 KB.
	stream := must(broker.js.CreateStream(ctx, config))(t)
	files := adopted(t, broker, config.Name)
	broker.syncing.shared.mu.Lock()
	defer broker.syncing.shared.mu.Unlock()

	publish := func(size int) { must(broker.js.Publish(ctx, "log", make([]byte, size)))(t) }
	want := func(after string, names ...string) {
		t.Helper()
		if !files.mayHaveChanged() && len(names) > 0 {
			t.Fatalf("%s is not noticed", after)
		}
		work := must(files.takeChanges())(t)
		defer work.close()
		var got []string
		for _, block := range append(work.older, work.newest) {
			if block != nil && isOpenAs(block.Name(), block) {
				got = append(got, filepath.Base(block.Name()))
			}
		}
		for _, folder := range work.folders {
			got = append(got, filepath.Base(folder))
		}
		if !slices.Equal(got, names) {
			t.Fatalf("after %s a round syncs %q, want %q", after, got, names)
		}
		check(t, work.sync())
	}

	publish(10)
	publish(10)
	want("an append", "1.blk")
	must(stream.GetMsg(ctx, 1))(t)
	want("a read")
	check(t, stream.SecureDeleteMsg(ctx, 1))
	want("an erase", "1.blk", "msgs")
	for range 3 {
		publish(20_000)
	}
	want("two new blocks", "1.blk", "2.blk", "3.blk", "msgs", config.Name)
	check(t, stream.Purge(ctx))
	want("a purge", "4.blk", "msgs", config.Name)
	publish(10)
	want("an append to the new folder", "4.blk")
	check(t, stream.DeleteMsg(ctx, 6))
	want("the removal of the last message", "5.blk", "msgs", config.Name)
}

func TestAStalledSyncHoldsABoundedAmountAndThenReleasesAllInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokerEnd, clientEnd := net.Pipe()
		stalled := make(chan struct{})
		conn := hold(clientEnd, func() error {
			<-stalled
			return nil
		})
		defer conn.Close()

		var sent, received bytes.Buffer
		var sentBytes atomic.Int64
		var ends sync.WaitGroup
		ends.Go(func() {
			defer brokerEnd.Close()
			for i := range 3 * maxHeldBytes / readBytes {
				n, _ := io.MultiWriter(brokerEnd, &sent).Write(bytes.Repeat([]byte{byte(i)}, readBytes))
				sentBytes.Add(int64(n))
			}
		})
		ends.Go(func() { _, _ = received.ReadFrom(conn) })
		synctest.Wait()
		// One lot waits for the sync that runs, and one for the next.
		if taken := sentBytes.Load(); received.Len() > 0 || taken < maxHeldBytes || taken > 2*maxHeldBytes+readBytes {
			t.Errorf("during the sync, %d bytes were taken and %d released", taken, received.Len())
		}
		close(stalled)
		ends.Wait()
		if !bytes.Equal(received.Bytes(), sent.Bytes()) {
			t.Errorf("%d bytes were sent, and %d others released", sent.Len(), received.Len())
		}
	})
}

func TestAShortageOfFileDescriptorsIsOutlastedButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lasts, want := range map[time.Duration]error{time.Second: nil, time.Hour: syscall.EMFILE} {
			ends := time.Now().Add(lasts)
			_, err := patiently(func(path string) (*os.File, error) {
				if time.Now().Before(ends) {
					return nil, &os.PathError{Op: "open", Path: path, Err: syscall.EMFILE}
				}
				return nil, nil
			}, "1.blk")
			if !errors.Is(err, want) {
				t.Errorf("a shortage of %s gave %v", lasts, err)
			}
		}
	})
}
