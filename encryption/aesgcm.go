package encryption

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
)

// AESGCM is a [Codec] that encrypts with its first key, and decrypts with whichever key the data names. The
// ciphertext is bound to the action's kind and key, so it fails to decrypt if it is copied to another kind or key.
//
// Nonces are random, so replace a key before it has encrypted four billion payloads.
type AESGCM struct {
	current      string
	ciphers      map[string]cipher.AEAD
	fingerprints []Fingerprint
}

// NewAESGCM returns a codec with at least one key. The first is the one that encrypts.
func NewAESGCM(keys ...Key) (*AESGCM, error) {
	if err := checkKeys(keys); err != nil {
		return nil, err
	}
	c := &AESGCM{current: keys[0].ID, ciphers: map[string]cipher.AEAD{}}
	for _, key := range keys {
		block, err := aes.NewCipher(key.Secret)
		if err == nil {
			c.ciphers[key.ID], err = cipher.NewGCMWithRandomNonce(block)
		}
		if err != nil {
			return nil, fmt.Errorf("unless: encryption key %q: %w", key.ID, err)
		}
		c.fingerprints = append(c.fingerprints, fingerprintOf(key))
	}
	return c, nil
}

// Encode encrypts with the first key. It returns that key's
// id, a colon, and then the nonce, the ciphertext and the tag.
func (c *AESGCM) Encode(_ context.Context, plain Input) ([]byte, error) {
	aead, ok := c.ciphers[c.current]
	if !ok {
		return nil, errNoKeys
	}
	return aead.Seal([]byte(c.current+":"), nil, plain.Data, additionalData(plain)), nil
}

// Decode decrypts what Encode returned. It fails if the codec lacks the encryption
// key, if the data was changed, or if the data belongs to another kind or action key.
func (c *AESGCM) Decode(_ context.Context, encoded Input) ([]byte, error) {
	id, sealed, found := bytes.Cut(encoded.Data, []byte(":"))
	if !found || !keyID.Match(id) {
		return nil, errors.New("it was not encrypted by the AES-GCM codec")
	}
	aead, ok := c.ciphers[string(id)]
	if !ok {
		return nil, fmt.Errorf("the encryption key %q is missing", id)
	}
	plain, err := aead.Open(nil, nil, sealed, additionalData(encoded))
	if err != nil {
		return nil, fmt.Errorf("the encryption key %q has a different secret here, or the data was changed: %w", id, err)
	}
	return plain, nil
}

// additionalData has the kind's length, so that no two pairs of a kind and a key give the same bytes.
func additionalData(in Input) []byte {
	part := "payload"
	switch {
	case in.Progress:
		part = "progress"
	case in.Output:
		part = "output"
	case in.Text:
		part = "text"
	}
	return fmt.Appendf(nil, "%s:%d:%s:%s", part, len(in.Kind), in.Kind, in.Key)
}
