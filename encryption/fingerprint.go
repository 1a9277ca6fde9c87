package encryption

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Fingerprint tells a key from any other, and gives nothing of its secret away.
type Fingerprint struct {
	// ID is the key's, and Sum is derived from its secret.
	ID, Sum string
}

// Fingerprints returns those of the codec's keys, in order. A namespace remembers them, so that a process that lacks a key
// can say so when it starts. A codec that wraps this one, and stores its output as it is, gets that by having the same method.
func (c *AESGCM) Fingerprints() []Fingerprint { return slices.Clone(c.fingerprints) }

func fingerprintOf(key Key) Fingerprint {
	mac := hmac.New(sha256.New, key.Secret)
	mac.Write([]byte("unless fingerprint"))
	return Fingerprint{ID: key.ID, Sum: hex.EncodeToString(mac.Sum(nil)[:8])}
}
