package embedded

import (
	"errors"
	"runtime"
	"testing"
	"time"
	"weak"
)

func TestWritesAreSyncedBeforeTheyAreAcknowledgedByDefault(t *testing.T) {
	for sync, always := range map[Sync]bool{"": true, SyncAlways: true, SyncInterval: false} {
		broker, err := Start(t.Context(), Config{Dir: t.TempDir(), Sync: sync})
		if err != nil {
			t.Fatal(err)
		}
		if config := broker.server.JetStreamConfig(); config.SyncAlways != always || !always && config.SyncInterval != time.Second {
			t.Errorf("with sync %q the server runs with %+v", sync, config)
		}
		if err := broker.Close(); err != nil {
			t.Fatal(err)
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
	running, folder := &Broker{server: broker.server, conn: broker.conn}, weak.Make(broker.folder)
	defer running.stop()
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
