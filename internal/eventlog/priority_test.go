package eventlog_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

func TestACancelGetsItsTurnOnAKeyThatFourProcessesKeepReplacing(t *testing.T) {
	t.Parallel()
	const cancels, meanOvertakers = 20, 25
	w := testkit.NewLogWorld(t, "")
	canceller, conn := w.Store(), w.JS.Conn()
	replaced := make(chan struct{})
	for process := range 4 {
		st := w.Store()
		testkit.Run(t, func(ctx context.Context) error {
			for n := 0; n < 100_000 && ctx.Err() == nil; n++ {
				// A write that was given up would still wait for its answer when the test ends.
				if _, _, err := st.Execute(context.WithoutCancel(ctx), kind, "key", w.Schedule(fmt.Sprint(process, "-", n), "", time.Hour)); err != nil {
					return err
				}
				select {
				case replaced <- struct{}{}:
				default:
				}
			}
			return nil
		})
	}
	// Overtakers are the other writes that are sent between a cancel's first try and its last.
	tries, overtakers := 0, 0
	for n := range cancels {
		for range 3 {
			testkit.Receive(t, replaced)
		}
		// A plain subscriber also hears the writes that the broker refuses.
		writes := testkit.Must(conn.SubscribeSync(canceller.Namespace().LogPrefix(0) + ">"))(t)
		reason := fmt.Sprint("cancel ", n)
		w.Execute(canceller, "key", rules.Cancel{Stamp: rules.Stamp{IssuedAt: w.Clock.Now(), Unstamped: true}, Reason: reason})
		testkit.Check(t, conn.Flush())
		heard, _, err := writes.Pending()
		testkit.Check(t, err)
		tried, others := false, 0
		for range heard {
			events, _, _ := bytes.Cut([]byte(testkit.RecordText(testkit.Must(writes.NextMsg(testkit.Patience))(t).Data)), []byte(`"state":{`))
			if bytes.Contains(events, []byte(reason)) && !bytes.Contains(events, []byte("TaskScheduled")) {
				tries, overtakers, tried, others = tries+1, overtakers+others, true, 0
			} else if tried {
				others++
			}
		}
		testkit.Check(t, writes.Unsubscribe())
		if overtakers > cancels*meanOvertakers {
			t.Fatalf("%d cancels took %d tries, and %d other writes went first", n+1, tries, overtakers)
		}
	}
	if t.Logf("%d cancels took %d tries, and %d other writes went first", cancels, tries, overtakers); tries < cancels {
		t.Error("some tries were not counted")
	}
}
