package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/history"
)

// searchBeforeDrop bounds the search for actions that need a key which is to be dropped.
const searchBeforeDrop = 20 * time.Second

// Draft returns an engine that is good only for defining kinds and giving them handlers, with no middleware.
// They take effect when this engine's worker adopts the draft's.
func (e *Engine) Draft() *Engine {
	return &Engine{Namespace: e.Namespace, Worker: e.Worker.Draft(), clock: e.clock}
}

// CheckNextCodec returns an error if a codec lacks one of the present keys, and something still to run may need that key.
func (e *Engine) CheckNextCodec(ctx context.Context, next encryption.Codec) error {
	coder := coding.Coder{Codec: next}
	present, _ := e.Log.Coder.Keys()
	kept, _ := coder.Keys()
	var dropped []string
	for i, key := range present {
		switch {
		case slices.Contains(kept, key):
		case i == 0:
			// No search could find the payloads that it encrypts meanwhile.
			return fmt.Errorf("the encryption key %q is removed or changed, but it is the one that encrypts; "+
				"put a new key before it, and remove it later", key.ID)
		default:
			dropped = append(dropped, key.ID)
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, searchBeforeDrop)
	defer cancel()
	for shard := range e.Log.Shards() {
		use, _, err := history.FindKeyUse(ctx, e.Log, coder, shard, 0, dropped)
		if err != nil {
			return fmt.Errorf("the search for actions that need the encryption keys %q did not finish (%w); "+
				"try again, or restart the server to remove them", dropped, err)
		}
		if use != (history.KeyUse{}) {
			return fmt.Errorf("the encryption key %q is removed or changed, but the key %q of the kind %s needs it, "+
				"as others may", use.EncryptionKey, use.Key, use.Kind)
		}
	}
	return nil
}
