package timers

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAReleaseBetweenAShardsOpeningAndItsRunIsNoticed(t *testing.T) {
	ctx, logger := t.Context(), slog.New(slog.NewTextHandler(t.Output(), nil))
	server, err := embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Logger: logger})
	check(t, err)
	defer server.Close()
	ns, h, err := broker.Open(ctx, server.JetStream(), "default", broker.Settings{Shards: 1}, logger)
	check(t, err)
	lossHandles := loss.Handles{Conn: h.Conn, Logs: h.Logs, Checkpoints: h.Checkpoints, Control: h.Control}
	handles := Handles{Conn: h.Conn, Logs: h.Logs, Timers: h.Timers, Checkpoints: h.Checkpoints, Control: h.Control, Labels: index.New(ns, h)}
	keeper := New(ns, handles, clock.NewSystem(time.Now), loss.New(ns, lossHandles))
	operator := loss.New(ns, lossHandles)

	check(t, operator.HoldForFinalBackup(ctx, time.Now()))
	shard, err := openShard(ctx, keeper.shared, 0)
	check(t, err)
	check(t, operator.Accept(ctx))

	beforeTheAudit, cancel := context.WithTimeout(ctx, auditEvery-time.Second)
	defer cancel()
	if err := shard.run(beforeTheAudit); !errors.Is(err, errOvertaken) {
		t.Fatalf("the shard went on as held, until: %v", err)
	}
}
