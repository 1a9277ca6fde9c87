package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
)

// These bound one stretch of the search: at start-up, in a health check, and in Run.
const (
	searchAtStart   = 3 * time.Second
	searchForHealth = 250 * time.Millisecond
	searchInRun     = time.Minute
)

var errNoCodec = errors.New("the namespace is encrypted, and this process has no encryption keys or codec")

// keyWatch reports an encryption key that this process lacks, before the action that needs it is due.
//
// The namespace remembers which keys have been used, but only the log knows whether one still is. So a process that lacks a remembered key
// searches the log for it. If nothing that is still to run needs the key, the namespace forgets it, and no process has to search again.
type keyWatch struct {
	ns  *broker.Namespace
	log *eventlog.Store

	// mu is held during a check, and guards what follows.
	mu sync.Mutex
	// missing has the ids that are searched for, and passed how far each shard has no use of them.
	missing []string
	passed  []uint64
	found   history.KeyUse
}

func (w *keyWatch) checkAtStart(ctx context.Context) {
	if err := w.check(ctx, searchAtStart); err != nil {
		w.ns.Logger.WarnContext(ctx, "this process lacks encryption keys that the namespace has used; its health will say if an action needs one",
			"keys", w.lacked(w.ns.Encryption()), "search", err)
	}
}

func (w *keyWatch) run(ctx context.Context) error {
	for {
		// A search that has only run out of time goes on at once.
		unfinished := errors.Is(w.check(ctx, searchInRun), context.DeadlineExceeded)
		if ctx.Err() != nil || !unfinished && retry.Pause(ctx, healthEvery) != nil {
			return nil
		}
	}
}

// check brings the health up to date, unless another check is under way. After an error, the next one goes on from where it stopped.
func (w *keyWatch) check(ctx context.Context, patience time.Duration) error {
	if !w.mu.TryLock() {
		return nil
	}
	defer w.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	report := func(trouble error) { w.ns.Health.Report(ctx, health.MissingKey, "encryption", trouble) }

	stored := w.ns.Encryption()
	missing := w.lacked(stored)
	keyless := w.log.Coder.Codec == nil
	if keyless && stored.Rule == broker.EncryptionRequired {
		trouble := errNoCodec
		if len(missing) > 0 {
			trouble = fmt.Errorf("%w; the namespace has used the keys %q", errNoCodec, missing)
		}
		report(trouble)
		return nil
	}
	if !slices.Equal(missing, w.missing) {
		w.missing, w.passed, w.found = missing, make([]uint64, w.log.Shards()), history.KeyUse{}
	}
	if len(missing) == 0 {
		report(nil)
		return nil
	}
	if err := w.search(ctx); err != nil {
		return err
	}
	if w.found != (history.KeyUse{}) {
		report(w.trouble())
		return nil
	}
	report(nil)
	if keyless && stored.Rule == broker.EncryptionUndecided {
		return nil // Encryption is being turned on, so the keys are about to be used.
	}
	forgotten := map[string]string{}
	for _, id := range missing {
		forgotten[id] = ""
	}
	return w.ns.AmendEncryption(ctx, broker.Encryption{Keys: forgotten})
}

// lacked returns the ids of the remembered keys that the codec lacks, or has another secret for.
func (w *keyWatch) lacked(stored broker.Encryption) []string {
	own, known := w.log.Coder.Keys()
	if !known {
		return nil
	}
	lacked := maps.Clone(stored.Keys)
	for _, key := range own {
		if lacked[key.ID] == key.Sum {
			delete(lacked, key.ID)
		}
	}
	return slices.Sorted(maps.Keys(lacked))
}

// search sets found to a use of a missing key, or to none.
func (w *keyWatch) search(ctx context.Context) (err error) {
	if w.found != (history.KeyUse{}) {
		w.found, err = history.KeyUseOf(ctx, w.log, w.log.Coder, w.found.Kind, w.found.Key, w.missing)
	}
	for shard := 0; shard < len(w.passed) && err == nil && w.found == (history.KeyUse{}); shard++ {
		w.found, w.passed[shard], err = history.FindKeyUse(ctx, w.log, w.log.Coder, shard, w.passed[shard], w.missing)
	}
	return err
}

func (w *keyWatch) trouble() error {
	problem := "is missing"
	own, _ := w.log.Coder.Keys()
	for _, key := range own {
		if key.ID == w.found.EncryptionKey {
			problem = "has a different secret here"
		}
	}
	return fmt.Errorf("the encryption key %q %s, and the key %q of the kind %s needs it, as others may",
		w.found.EncryptionKey, problem, w.found.Key, w.found.Kind)
}
