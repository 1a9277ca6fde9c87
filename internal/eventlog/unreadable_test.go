package eventlog_test

import (
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

func TestNoCommandWritesAfterADamagedRecord(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	st, ctx := w.Store(), t.Context()
	for _, key := range []string{"a", "b"} {
		w.Execute(st, key, w.Schedule("a", action.ModeAdd, time.Hour))
		testkit.AppendDamaged(t, w.JS, st, kind, key)
		before := testkit.Must(w.Stream().Info(ctx))(t).State
		for _, command := range []rules.Command{
			w.Schedule("b", "", 0), rules.Cancel{Stamp: rules.Stamp{IssuedAt: w.Clock.Now()}}, rules.Reschedule{When: rules.After(0)}, rules.Erase{}, rules.Upkeep{},
		} {
			if _, _, err := st.Execute(ctx, kind, key, command); !errors.Is(err, eventlog.ErrDamaged) {
				t.Errorf("%s: %T gave %v", key, command, err)
			}
		}
		if after := testkit.Must(w.Stream().Info(ctx))(t).State; after.LastSeq != before.LastSeq || after.Msgs != before.Msgs {
			t.Errorf("%s: the log was changed", key)
		}
	}
}
