package erase_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func eraseKey(ctx context.Context, process *engine.Engine, key string, command rules.Erase) (eventlog.Record, error) {
	log := process.Log
	unread := eventlog.Blank(log.Locate(testkit.LogKind, key), testkit.LogKind, key)
	marker, _, err := process.Operations.Erase(ctx, unread, log.ChangeOf(command))
	return marker, err
}

func TestTheEraseOfADamagedTimelineIsRefusedAndLeavesNoNotice(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	process, ctx := w.Process(), t.Context()
	w.Execute(process.Log, "key", w.Schedule("a", action.ModeAdd, time.Hour))
	testkit.AppendDamaged(t, w.JS, process.Log, testkit.LogKind, "key")
	before := testkit.Must(w.Stream().Info(ctx))(t).State

	if _, err := eraseKey(ctx, process, "key", rules.Erase{}); !errors.Is(err, eventlog.ErrDamaged) {
		t.Errorf("the erase gave %v", err)
	}
	after := testkit.Must(w.Stream().Info(ctx))(t).State
	if after.LastSeq != before.LastSeq || after.Msgs != before.Msgs {
		t.Error("the log was changed")
	}
	if notices := testkit.Must(process.Log.Timers().Info(ctx))(t).State.Msgs; notices != 0 {
		t.Errorf("the refused erase left %d notices", notices)
	}
}
