package embedded_test

import (
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	// A block has room for perBlock messages of largeMessage bytes.
	largeMessage = 125_000
	perBlock     = 8
	// lastSequence is that of a log's second message in its second block.
	lastSequence = 2 + perBlock + 2
)

// newRolledLog has two blocks. It returns the size of the first without its last message.
func newRolledLog(t *testing.T) (s storedStream, shortSize int) {
	s = newStoredStream(t, logName)
	s.run(func(js jetstream.JetStream) {
		for written := range perBlock + 2 {
			if written == perBlock-1 {
				shortSize = len(s.read("msgs/1.blk"))
			}
			testkit.Must(js.Publish(t.Context(), "s", make([]byte, largeMessage)))(t)
		}
	})
	return s, shortSize
}

// crashBeforeTheRollIsSynced leaves the note as it was before the second block.
func (s storedStream) crashBeforeTheRollIsSynced() {
	s.write("synced_block", []byte("1"))
	s.crash()
}

func TestALogEndsAtAHoleThatAPowerCutLeft(t *testing.T) {
	for name, tornBytes := range map[string]int{"between two records": 0, "within a record": 100} {
		t.Run(name, func(t *testing.T) {
			s, shortSize := newRolledLog(t)
			s.write("msgs/1.blk", s.read("msgs/1.blk")[:shortSize+tornBytes])
			s.crashBeforeTheRollIsSynced()
			const beforeTheHole = 2 + perBlock - 1
			info := testkit.Must(s.open())(t)
			if info.State.LastSeq != beforeTheHole || info.State.Msgs != beforeTheHole {
				t.Errorf("the log came back as %+v", info.State)
			}
			if noted := info.Config.Metadata["unless.torn_bytes"]; tornBytes > 0 && noted != strconv.Itoa(tornBytes) {
				t.Errorf("%d bytes were torn, and %q noted", tornBytes, noted)
			}
		})
	}
}

func TestANewBlockStaysIfNothingBeforeItIsLost(t *testing.T) {
	s, _ := newRolledLog(t)
	s.crashBeforeTheRollIsSynced()
	if state := testkit.Must(s.open())(t).State; state.Msgs != lastSequence {
		t.Errorf("the log came back as %+v", state)
	}
}

func TestDeletedRecordsAtABlocksEndAreNoHole(t *testing.T) {
	smallMessages := len(newStoredStream(t, logName).read("msgs/1.blk"))
	s, _ := newRolledLog(t)
	s.run(func(js jetstream.JetStream) {
		log := testkit.Must(js.Stream(t.Context(), logName))(t)
		for sequence := uint64(2 + perBlock); sequence > 2; sequence-- {
			testkit.Check(t, log.SecureDeleteMsg(t.Context(), sequence))
		}
	})
	// The server compacts a block of this size only on a timer.
	s.write("msgs/1.blk", s.read("msgs/1.blk")[:smallMessages])
	s.crashBeforeTheRollIsSynced()
	if state := testkit.Must(s.open())(t).State; state.LastSeq != lastSequence || state.Msgs != lastSequence-perBlock {
		t.Errorf("the log came back as %+v", state)
	}
}

func TestDamageToASyncedBlockCostsNoLaterOne(t *testing.T) {
	s, shortSize := newRolledLog(t)
	s.write("msgs/1.blk", s.read("msgs/1.blk")[:shortSize+100])
	s.crash()
	info := testkit.Must(s.open())(t)
	if info.State.LastSeq != lastSequence {
		t.Errorf("the log came back as %+v", info.State)
	}
	if info.State.Lost == nil || info.Config.Metadata["unless.torn_bytes"] != "" {
		t.Errorf("the damage is not reported as such: %+v, %v", info.State.Lost, info.Config.Metadata)
	}
}
