package store_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/testkit"
)

func TestACancelGetsItsTurnOnAKeyThatFourProcessesKeepReplacing(t *testing.T) {
	t.Parallel()
	const cancels, meanTries = 20, 6
	w := newWorld(t, "")
	canceller, conn := w.store(), w.js.Conn()
	replaced := make(chan struct{})
	for process := range 4 {
		st := w.store()
		testkit.Run(t, func(ctx context.Context) error {
			for n := 0; n < 100_000; n++ {
				if _, _, err := st.Execute(ctx, kind, "key", w.schedule(fmt.Sprint(process, "-", n), "", time.Hour)); ctx.Err() != nil {
					return nil
				} else if err != nil {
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
	tries := 0
	for n := range cancels {
		for range 3 {
			testkit.Receive(t, replaced)
		}
		// A plain subscriber also hears the writes that the broker refuses.
		writes := testkit.Must(conn.SubscribeSync(canceller.Space().LogPrefix(0) + ">"))(t)
		reason := fmt.Sprint("cancel ", n)
		w.execute(canceller, "key", rules.Cancel{IssuedAt: w.clock.Now(), Unstamped: true, Reason: reason})
		testkit.Check(t, conn.Flush())
		heard, _, err := writes.Pending()
		testkit.Check(t, err)
		for range heard {
			events, _, _ := bytes.Cut(testkit.Must(writes.NextMsg(testkit.Patience))(t).Data, []byte(`"state":{`))
			if bytes.Contains(events, []byte(reason)) && !bytes.Contains(events, []byte("TaskScheduled")) {
				tries++
			}
		}
		testkit.Check(t, writes.Unsubscribe())
		if tries > cancels*meanTries {
			t.Fatalf("%d cancels took %d tries", n+1, tries)
		}
	}
	if t.Logf("%d cancels took %d tries", cancels, tries); tries < cancels {
		t.Error("some tries were not counted")
	}
}
