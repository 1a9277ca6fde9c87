package keylock

import (
	"context"
	"runtime"
	"sync"
	"testing"
)

func TestAKeyLockIsExclusiveAndSurvivesWaitersThatGiveUp(t *testing.T) {
	t.Parallel()
	var locks Locks
	var callers sync.WaitGroup
	inside := make(chan struct{}, 1)
	for caller := range 16 {
		callers.Go(func() {
			for range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				if caller%2 == 0 {
					go cancel()
				}
				if locks.Lock(ctx, "key") == nil {
					select {
					case inside <- struct{}{}:
						runtime.Gosched()
						<-inside
					default:
						t.Error("two callers hold the lock")
					}
					locks.Unlock("key")
				}
				cancel()
			}
		})
	}
	callers.Wait()
	if len(locks.held) != 0 {
		t.Fatalf("locks are left: %v", locks.held)
	}
}
