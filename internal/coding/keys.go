package coding

import (
	"bytes"

	"github.com/unless/unless/encryption"
)

// Keys returns the fingerprints of the codec's keys, the one that encrypts first.
// Known is false for a codec that does not tell, and true for no codec.
func (c Coder) Keys() (keys []encryption.Fingerprint, known bool) {
	if codec, ok := c.Codec.(interface {
		Fingerprints() []encryption.Fingerprint
	}); ok {
		return codec.Fingerprints(), true
	}
	return nil, c.Codec == nil
}

// KeyOf returns the id of the key in a payload or in progress, if the AES-GCM codec made that.
func KeyOf(stored []byte) string {
	const longestID = 32
	stored = bytes.TrimPrefix(stored, []byte(mark))
	id, _, found := bytes.Cut(stored[:min(len(stored), longestID+1)], []byte(":"))
	if !found {
		return ""
	}
	return string(id)
}
