package engine

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/coding"
)

const (
	// staleSettings is how old the settings may be by which a process with no codec stores a payload.
	staleSettings = 2 * busySurveyAge
	// settingsPatience bounds its wait for newer ones, as a survey needs every shard and a schedule only one.
	settingsPatience = 250 * time.Millisecond
)

// openEncryption sets the codec, notes its keys with the namespace, and reports those that it lacks.
func (e *Engine) openEncryption(ctx context.Context, codec encryption.Codec) {
	ns := e.Namespace
	e.Log.Coder = coding.Coder{
		Codec: codec, Logger: ns.Logger,
		Required: func() bool { return ns.Encryption().Rule == broker.EncryptionRequired },
	}
	e.keys = &keyWatch{ns: ns, log: e.Log}
	e.remembering = semaphore.NewWeighted(1)

	// An outbox encrypts without the broker, so the key is noted before its first use.
	noting, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if err := e.rememberEncryption(noting, false); err != nil {
		ns.Logger.WarnContext(ctx, "the encryption key is not yet noted with the namespace", "error", err)
	}
	if codec != nil && ns.Encryption().Rule == broker.EncryptionOptional {
		ns.Logger.WarnContext(ctx, "encryption is not required in this namespace, so a process with no keys stores its payloads unencrypted")
	}
	e.keys.checkAtStart(ctx)
}

// RequireEncryption says whether a process with no codec is refused payloads, until it is called again.
func (e *Engine) RequireEncryption(ctx context.Context, required bool) error {
	rule := broker.EncryptionOptional
	if required {
		rule = broker.EncryptionRequired
	}
	return e.Namespace.AmendEncryption(ctx, broker.Encryption{Rule: rule})
}

// rememberEncryption notes the codec's key and, if an encrypted payload is about to be stored, that the namespace is encrypted.
func (e *Engine) rememberEncryption(ctx context.Context, storing bool) error {
	if _, needed := e.unremembered(storing); !needed {
		return nil
	}
	if err := e.remembering.Acquire(ctx, 1); err != nil {
		return retry.GaveUp(ctx, nil)
	}
	defer e.remembering.Release(1)
	if _, needed := e.unremembered(storing); !needed {
		return nil
	}
	// An operator may have decided since the settings were read.
	err := e.Namespace.Refresh(ctx)
	if changes, needed := e.unremembered(storing); err == nil && needed {
		err = e.Namespace.AmendEncryption(ctx, changes)
	}
	if err != nil {
		return fmt.Errorf("unless: note that the namespace is encrypted: %w", err)
	}
	return nil
}

func (e *Engine) unremembered(storing bool) (changes broker.Encryption, needed bool) {
	stored := e.Namespace.Encryption()
	if storing && stored.Rule == broker.EncryptionUndecided {
		changes.Rule = broker.EncryptionRequired
	}
	if own, _ := e.Log.Coder.Keys(); len(own) > 0 && stored.Keys[own[0].ID] == "" {
		// Payloads from before the namespace remembered any key may use the other keys too.
		if len(stored.Keys) > 0 {
			own = own[:1]
		}
		changes.Keys = map[string]string{}
		for _, key := range own {
			changes.Keys[key.ID] = key.Sum
		}
	}
	return changes, changes.Rule != broker.EncryptionUndecided || changes.Keys != nil
}

// awaitSettings lets a process that has been idle learn that the namespace was encrypted meanwhile. The command has begun a survey.
func (e *Engine) awaitSettings(ctx context.Context) {
	if e.Log.Coder.Codec != nil || e.monitor.age() < staleSettings {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, settingsPatience)
	defer cancel()
	select {
	case e.monitor.turn <- struct{}{}:
		<-e.monitor.turn
	case <-ctx.Done():
	}
}
