package serve

import (
	"context"

	"github.com/unless/unless/cmd/unless/internal/reload"
	"github.com/unless/unless/encryption"
)

// renewedCodec uses whichever keys were last loaded.
type renewedCodec struct {
	keys *reload.Value[encryption.AESGCM]
}

func (c renewedCodec) Encode(ctx context.Context, plain encryption.Input) ([]byte, error) {
	return c.keys.Get().Encode(ctx, plain)
}

func (c renewedCodec) Decode(ctx context.Context, encoded encryption.Input) ([]byte, error) {
	return c.keys.Get().Decode(ctx, encoded)
}

func (c renewedCodec) Fingerprints() []encryption.Fingerprint { return c.keys.Get().Fingerprints() }
