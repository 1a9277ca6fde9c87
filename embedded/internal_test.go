package embedded

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime"
	"testing"
	"weak"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func start(t *testing.T, config Config) *Broker {
	t.Helper()
	config.Dir = cmp.Or(config.Dir, t.TempDir())
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(t.Output(), nil)))
	broker, err := Start(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { _ = broker.Close() }) // Some tests make it fail.
	return broker
}

func TestWritesAreSyncedBeforeTheyAreAcknowledgedByDefault(t *testing.T) {
	for sync, holds := range map[Sync]bool{"": true, SyncAlways: true, SyncInterval: false} {
		broker := start(t, Config{Sync: sync})
		if config := broker.server.JetStreamConfig(); !config.SyncAlways || broker.syncing.holds != holds {
			t.Errorf("with sync %q the server runs with %+v, and holding is %v", sync, config, broker.syncing.holds)
		}
	}
}

// A program that never closes its broker need not keep the handle.
func TestTheFolderStaysLockedWhenTheHandleIsDropped(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	broker, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	running, folder := &Broker{server: broker.server, syncing: broker.syncing, conn: broker.conn}, weak.Make(broker.folder)
	defer func() { check(t, running.stop()) }()
	runtime.GC()
	kept := folder.Value()
	if kept == nil {
		t.Fatal("the lock was collected while the server runs")
	}
	if _, err := Start(t.Context(), config); !errors.Is(err, ErrFolderInUse) {
		t.Errorf("a second start gave %v", err)
	}
	if err := kept.unlock(); err != nil {
		t.Fatal(err)
	}
}
