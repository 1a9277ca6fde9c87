package source_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestASourceBeginsWithNewMessagesOrAtTheStart(t *testing.T) {
	t.Parallel()
	for fromStart, want := range map[bool][]string{false: {"new", "while down"}, true: {"old", "new", "while down"}} {
		s := newShop(t)
		s.publish("order.placed", order{Key: "old"})
		spec := orders()
		spec.FromStart = fromStart
		first := s.open(spec)
		s.publish("order.placed", order{Key: "new"})
		stop := first.work()
		first.settle()
		stop()
		s.publish("order.placed", order{Key: "while down"})
		s.pass(time.Hour)

		var read []string
		spec.Translate = func(m source.Message) source.Event {
			e := translate(m)
			read = append(read, e.Commands[0].Key)
			return e
		}
		second := s.open(spec)
		second.work()
		second.settle()
		s.wantClosed(want...)
		equal(t, "what the second process read", fmt.Sprint(read), "[while down]")
	}
}

func TestProcessesWithRulesForDifferentKindsEachGetEveryEvent(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ignoring := source.Spec{Name: "orders", Stream: "ORDERS", Kind: "remind", Translate: func(source.Message) source.Event { return source.Event{} }}
	reminder, closer := s.open(ignoring), s.open(orders())
	stop := testkit.Run(t, reminder.Run)
	s.publish("order.placed", order{Key: "unpaid"})
	reminder.settle()
	stop()
	s.pass(time.Hour)
	closer.work()
	closer.settle()
	s.wantClosed("unpaid")
}

func TestEventsThatCannotBeUsedAreSetAsideAndBlockNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	testkit.Must(s.js.Publish(t.Context(), "order.placed", []byte("<order/>")))(t)
	s.publish("order.placed", order{Key: ""}, order{Key: "ancient", At: opening.AddDate(0, -1, 0)},
		order{Key: "wrong clock", At: opening.Add(2 * time.Hour)}, order{Key: "fast clock", At: opening.Add(2 * time.Minute)}, order{Key: "good"})
	stop := p.work()
	p.settle()
	stop()

	status := s.open(orders()).status()
	equal(t, "the events set aside, waiting and unread", fmt.Sprint(status.SetAside, status.Retrying, status.Unread), "4 1 0")
	for i, cause := range []string{"2h0m0s ahead of the clock", "stale", "key must be", "not JSON"} {
		if aside := status.Recent[i]; !strings.Contains(aside.Cause, cause) || aside.Seq != uint64(4-i) || aside.Type != "order.placed" {
			t.Errorf("%+v lacks %q", aside, cause)
		}
	}
	s.pass(time.Hour)
	next := s.open(orders())
	next.work()
	testkit.Eventually(t, "nothing waits for a retry", func() bool { return next.status().Retrying == 0 })
	next.settle()
	s.wantClosed("fast clock", "good")
	testkit.Check(t, next.Health(t.Context()))
}

func TestWhatIsKeptOfAnEventThatWasSetAsideIsEncryptedAndExpires(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.codec = testkit.Must(encryption.NewAESGCM(encryption.Key{ID: "k", Secret: make([]byte, 32)}))(t)
	p := s.open(orders())
	p.work()
	testkit.Must(s.js.Publish(t.Context(), "order.of-ada", nil))(t)
	p.engine.Sources.Post(t.Context(), []source.Event{translate(source.Message{Subject: "order.of-ada"})})
	stored := func() string {
		positions := testkit.Must(p.engine.Namespace.SourcePositions(t.Context(), "source.>"))(t)
		return fmt.Sprintf("%s", positions)
	}
	testkit.Eventually(t, "both are stored", func() bool { return strings.Count(stored(), `"recent"`) == 2 })
	equal(t, "whether the subject is stored as it is", strings.Contains(stored(), "of-ada"), false)
	for _, status := range testkit.Must(p.engine.Sources.Status(t.Context()))(t) {
		equal(t, "the subject that is shown", status.Recent[0].Type, "order.of-ada")
	}
	equal(t, "the sources in trouble", p.engine.Namespace.Health.Counts()[health.SetAside], 2)

	s.pass(8 * 24 * time.Hour)
	equal(t, "the events that are shown", len(p.status().Recent), 0)
	testkit.Eventually(t, "neither is stored", func() bool { return !strings.Contains(stored(), `"recent"`) })
}

func TestMessagesThatWereDroppedUnreadAreReported(t *testing.T) {
	t.Parallel()
	s := emptyShop(t, embedded.Config{})
	s.makeStream(jetstream.StreamConfig{MaxMsgs: 3})
	p := s.open(orders())
	placed, keys := numbered(10, nil)
	s.publish("order.placed", placed...)
	testkit.Check(t, s.stream().DeleteMsg(t.Context(), 10))
	s.pass(time.Hour)
	p.work()
	p.settle()
	s.wantClosed(keys[7:9]...)
	equal(t, "the messages dropped", p.status().Dropped, 8)
	p.awaitTrouble("the stream ORDERS has dropped messages before they were read, 8 in all")
}

func TestAStreamThatIsMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	placed, keys := numbered(5, nil)
	s.publish("order.placed", placed...)
	p.work()
	p.settle()

	testkit.Check(t, s.js.DeleteStream(t.Context(), "ORDERS"))
	s.makeStream(jetstream.StreamConfig{})
	s.publish("order.paid", placed[0])
	s.pass(time.Hour)
	testkit.Eventually(t, "the unpaid orders close", func() bool { return len(s.closedOrders()) >= 4 })
	p.settle()
	s.wantClosed(keys[1:]...)
}

func TestARestartOfTheBrokerKeepsThePositionAndFindsDrops(t *testing.T) {
	t.Parallel()
	config := embedded.Config{Dir: t.TempDir()}
	before := testkit.Broker(t, config)
	s := newShop(t)
	s.js = before.JetStream()
	s.makeStream(jetstream.StreamConfig{MaxMsgs: 1})
	s.publish("order.placed", order{Key: "old"})
	s.open(orders())
	s.publish("order.placed", order{Key: "dropped"}, order{Key: "kept"})
	testkit.Check(t, before.Close())

	s.js = testkit.Broker(t, config).JetStream()
	p := s.open(orders())
	p.work()
	p.settle()
	equal(t, "the messages dropped", p.status().Dropped, 1)
}

func TestAStreamWithInterestRetentionKeepsAMessageUntilItsCommandIsStored(t *testing.T) {
	t.Parallel()
	s := emptyShop(t, embedded.Config{})
	s.makeStream(jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	p := s.open(orders())
	s.publish("order.placed", order{Key: "taken"}, order{Key: "refused for now", At: opening.Add(2 * time.Minute)})
	equal(t, "the messages kept", s.stream().CachedInfo().State.Msgs, 2)
	p.work()
	testkit.Eventually(t, "the first is acknowledged", func() bool { return s.stream().CachedInfo().State.Msgs < 2 })
	equal(t, "the messages kept", s.stream().CachedInfo().State.Msgs, 1)
	s.pass(time.Hour)
	testkit.Eventually(t, "both are acknowledged", func() bool { return s.stream().CachedInfo().State.Msgs == 0 })
	p.settle()
	s.wantClosed("taken", "refused for now")
	equal(t, "the messages dropped", p.status().Dropped, 0)
}

func TestARestoreReadsTheEventsSinceItsBackup(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	stop := p.work()
	s.publish("order.placed", order{Key: "paid"}, order{Key: "unpaid"})
	p.settle()
	stop()
	file := filepath.Join(t.TempDir(), "backup")
	testkit.Must(p.Backup(t.Context(), file, scheduler.BackupOptions{}))(t)
	s.publish("order.paid", order{Key: "paid"})

	for name := range s.js.StreamNames(t.Context()).Name() {
		if name != "ORDERS" {
			testkit.Check(t, s.js.DeleteStream(t.Context(), name))
		}
	}
	testkit.Must(scheduler.Restore(t.Context(), s.js, file, scheduler.Config{Logger: testkit.Logger(t)}))(t)
	s.pass(time.Hour)
	restored := s.open(orders())
	testkit.Check(t, restored.Repair(t.Context()))
	restored.work()
	testkit.Eventually(t, "an order closes", func() bool { return len(s.closedOrders()) > 0 })
	restored.settle()
	s.wantClosed("unpaid")
	equal(t, "the paid order", fmt.Sprint(restored.states("paid")), "[cancelled]")
}

func TestSourcesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	testkit.Must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "JOBS", Retention: jetstream.WorkQueuePolicy}))(t)
	p := s.open(orders())
	for want, spec := range map[string]source.Spec{
		"already has rules":      orders(),
		"is a work queue":        {Name: "jobs", Stream: "JOBS", Kind: "close"},
		"the scheduler's own":    {Name: "own", Stream: "UNLESS_default_DUE", Kind: "close"},
		"and not a subject":      {Name: "subject", Stream: "order.>", Kind: "close"},
		"events that are posted": {Name: source.HTTP, Stream: "ORDERS", Kind: "close"},
	} {
		if err := p.engine.Sources.Add(t.Context(), spec); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
