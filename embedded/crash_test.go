package embedded_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
)

const logName = "UNLESS_a_LOG_0"

// storedStream is a stream in a data folder, whose files a test changes between two runs of the broker.
type storedStream struct {
	t         *testing.T
	dir, name string
}

// newStoredStream holds two messages.
func newStoredStream(t *testing.T, name string) storedStream {
	s := storedStream{t: t, dir: t.TempDir(), name: name}
	s.run(func(js jetstream.JetStream) {
		testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{"s"}}))(t)
		s.publish(js)
		s.publish(js)
	})
	return s
}

func (s storedStream) run(use func(jetstream.JetStream)) {
	broker := testkit.Broker(s.t, embedded.Config{Dir: s.dir, Sync: embedded.SyncAlways})
	use(broker.JetStream())
	testkit.Check(s.t, broker.Close())
}

func (s storedStream) publish(js jetstream.JetStream) {
	testkit.Must(js.Publish(s.t.Context(), "s", []byte("a message")))(s.t)
}

func (s storedStream) path(file string) string {
	return filepath.Join(s.dir, "jetstream", "$G", "streams", s.name, file)
}

func (s storedStream) read(file string) []byte { return testkit.Must(os.ReadFile(s.path(file)))(s.t) }

func (s storedStream) write(file string, content []byte) {
	testkit.Check(s.t, os.WriteFile(s.path(file), content, 0o600))
}

// crash leaves the folder marked as a running broker has it.
func (s storedStream) crash() {
	testkit.Check(s.t, os.WriteFile(filepath.Join(s.dir, "unclosed"), nil, 0o600))
}

func (s storedStream) open() (info *jetstream.StreamInfo, err error) {
	s.run(func(js jetstream.JetStream) {
		var stream jetstream.Stream
		if stream, err = js.Stream(s.t.Context(), s.name); err == nil {
			info, err = stream.Info(s.t.Context(), jetstream.WithDeletedDetails(true))
		}
	})
	return info, err
}

func TestAFolderIsMarkedFromTheStartUntilTheClose(t *testing.T) {
	s := newStoredStream(t, logName)
	mark := filepath.Join(s.dir, "unclosed")
	s.run(func(jetstream.JetStream) { testkit.Must(os.Stat(mark))(t) })
	if _, err := os.Stat(mark); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("after the close, looking for the mark gave %v", err)
	}
}

func TestACrashBetweenMetadataAndItsChecksumCostsNoStream(t *testing.T) {
	for _, name := range []string{logName, "KV_UNLESS_a_CONTROL"} {
		s := newStoredStream(t, name)
		oldChecksum := s.read("meta.sum")
		s.run(func(js jetstream.JetStream) {
			config := jetstream.StreamConfig{Name: name, Subjects: []string{"s"}, Description: "changed"}
			testkit.Must(js.UpdateStream(t.Context(), config))(t)
		})
		s.write("meta.sum", oldChecksum)
		s.crash()
		if info := testkit.Must(s.open())(t); info.State.Msgs != 2 || info.Config.Description != "changed" {
			t.Errorf("the stream came back as %+v", info)
		}

		// A new stream has no checksum at first.
		testkit.Check(t, os.Remove(s.path("meta.sum")))
		s.crash()
		testkit.Must(s.open())(t)
	}
}

func TestMetadataThatNoCrashExplainsIsNotTrusted(t *testing.T) {
	s := newStoredStream(t, logName)
	metadata := s.read("meta.inf")
	s.write("meta.inf", append(metadata, ' '))
	if _, err := s.open(); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("metadata that changed after a clean close gave %v", err)
	}
	checksum := s.read("meta.sum")
	s.write("meta.inf", metadata[:len(metadata)/2])
	s.crash()
	if _, err := s.open(); !errors.Is(err, jetstream.ErrStreamNotFound) || string(s.read("meta.sum")) != string(checksum) {
		t.Errorf("half of the metadata gave %v, or got a checksum", err)
	}
}

func TestAnIndexThatIsAheadOfTheLogLeavesNoGap(t *testing.T) {
	s := newStoredStream(t, logName)
	synced := s.read("msgs/1.blk")
	s.run(s.publish)
	s.write("msgs/1.blk", synced)
	s.crash()
	if state := testkit.Must(s.open())(t).State; state.LastSeq != 2 || state.Msgs != 2 {
		t.Fatalf("the log came back as %+v", state)
	}
}

// tearLastWrite leaves the stream with a part of a third message, and an empty block after it.
func (s storedStream) tearLastWrite() (tornBytes int) {
	const part = 30
	whole := len(s.read("msgs/1.blk"))
	s.run(s.publish)
	s.write("msgs/1.blk", s.read("msgs/1.blk")[:whole+part])
	s.write("msgs/2.blk", nil)
	s.crash()
	return part
}

func TestATornWriteInALogIsNotedAlsoBeforeAnEmptyBlock(t *testing.T) {
	s := newStoredStream(t, logName)
	torn := s.tearLastWrite()
	info := testkit.Must(s.open())(t)
	if noted := info.Config.Metadata["unless.torn_bytes"]; noted != strconv.Itoa(torn) || info.State.Lost.Bytes != uint64(torn) {
		t.Fatalf("%d bytes were torn, %q noted and %+v lost", torn, noted, info.State.Lost)
	}
}

func TestATornWriteInADerivedStreamIsNoDamage(t *testing.T) {
	s := newStoredStream(t, "UNLESS_a_TIMERS")
	s.tearLastWrite()
	if state := testkit.Must(s.open())(t).State; state.Msgs != 2 || state.Lost != nil {
		t.Fatalf("the stream came back as %+v, and lost %+v", state, state.Lost)
	}
}

func TestTheExpiryOfALostMessageDoesNotRemoveTheNextOneWithItsSequence(t *testing.T) {
	s, ctx := newStoredStream(t, "UNLESS_a_DUE"), t.Context()
	synced := s.read("msgs/1.blk")
	s.run(func(js jetstream.JetStream) {
		config := jetstream.StreamConfig{Name: s.name, Subjects: []string{"s"}, AllowMsgTTL: true}
		testkit.Must(js.UpdateStream(ctx, config))(t)
		testkit.Must(js.Publish(ctx, "s", nil, jetstream.WithMsgTTL(time.Second)))(t)
	})
	s.write("msgs/1.blk", synced)
	testkit.Check(t, os.Remove(s.path("msgs/index.db")))
	s.crash()
	s.run(func(js jetstream.JetStream) {
		s.publish(js)
		later := testkit.Must(js.Publish(ctx, "s", nil, jetstream.WithMsgTTL(time.Second)))(t)
		stream := testkit.Must(js.Stream(ctx, s.name))(t)
		testkit.Eventually(t, "a later message expires", func() bool {
			_, err := stream.GetMsg(ctx, later.Sequence)
			return errors.Is(err, jetstream.ErrMsgNotFound)
		})
		testkit.Must(stream.GetMsg(ctx, 3))(t)
	})
}

func TestACopyOfABlockThatACrashLeftIsRemoved(t *testing.T) {
	s := newStoredStream(t, logName)
	copies := []string{"msgs/1.blk.tmp", "msgs/1.new"}
	for _, file := range copies {
		s.write(file, s.read("msgs/1.blk"))
	}
	if state := testkit.Must(s.open())(t).State; state.Msgs != 2 {
		t.Errorf("the log came back as %+v", state)
	}
	for _, file := range copies {
		if _, err := os.Stat(s.path(file)); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is still there: %v", file, err)
		}
	}
}
