package loss

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// witnessesReturnWithin outlasts the 2 s and some jitter that nats.go waits between its tries to reconnect.
	witnessesReturnWithin = 3 * time.Second
	// testimonyPatience bounds the check after a reconnect. It allows for a cluster's election and confirmation.
	testimonyPatience = 2 * time.Minute
)

// testifyOnReconnect has every shard checked as soon as the connection is back, even in a process that only gives
// commands. It ends with the connection, or when the detector is collected, so a scheduler needs no Close.
func (d *Detector) testifyOnReconnect(conn *nats.Conn) {
	changes := conn.StatusChanged(nats.CONNECTED, nats.CLOSED)
	collected := make(chan struct{})
	runtime.AddCleanup(d, func(collected chan struct{}) { close(collected) }, collected)
	detector := weak.Make(d)
	go func() {
		defer conn.RemoveStatusListener(changes)
		for !conn.IsClosed() {
			select {
			case <-changes:
			case <-collected:
				return
			}
			if d := detector.Value(); d != nil {
				d.testify()
			}
		}
	}()
}

func (d *Detector) testify() {
	ctx, cancel := context.WithTimeout(context.Background(), testimonyPatience)
	defer cancel()
	var checking sync.WaitGroup
	for _, sh := range d.shards {
		checking.Go(func() { sh.testify(ctx) })
	}
	checking.Wait()
}

func (sh *shard) testify(ctx context.Context) {
	for backoff := (retry.Backoff{}); !sh.Conn.IsClosed() && len(sh.sightings()) > 0; {
		// It does not take the turn, which a check from before the outage may hold for seconds yet.
		err := sh.confirm(ctx, sh.lostEnd)
		if err == nil || errors.Is(err, nats.ErrConnectionClosed) || backoff.Wait(ctx) != nil {
			return
		}
	}
}

// awaitWitnesses gives the other processes time to store a hold, if a single server has restarted since the last check.
// One of them may be alone in knowing of a lost cancel. The turn is held.
func (sh *shard) awaitWitnesses(ctx context.Context) error {
	server := sh.Conn.ConnectedServerId()
	if server != sh.server && server != "" {
		if sh.server != "" && !sh.ns.IsEmbedded() && sh.Conn.ConnectedClusterName() == "" {
			sh.witnessesBackAt = time.Now().Add(witnessesReturnWithin)
		}
		sh.server = server
	}
	if wait := time.Until(sh.witnessesBackAt); wait > 0 {
		return retry.Pause(ctx, wait)
	}
	return nil
}
