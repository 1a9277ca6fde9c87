package broker

import (
	"context"
	"strings"
)

// What a namespace remembers of its encryption is with its settings, which a backup of the log has too.
const (
	metaEncryption = "unless.encryption"
	// metaKeyPrefix is followed by the id of an encryption key. The value is its fingerprint.
	metaKeyPrefix = "unless.encryption_key."
)

// EncryptionRule says whether a process with no codec may store payloads.
type EncryptionRule string

// The rules. The first encrypted payload changes an undecided one to required. Only an operator makes it optional.
const (
	EncryptionUndecided EncryptionRule = ""
	EncryptionRequired  EncryptionRule = "required"
	EncryptionOptional  EncryptionRule = "optional"
)

// Encryption is what a namespace remembers. Treat it as read-only.
type Encryption struct {
	Rule EncryptionRule
	// Keys has the fingerprint of each key that may be in use, by its id.
	Keys map[string]string
}

func storedEncryption(metadata map[string]string) Encryption {
	stored := Encryption{Rule: EncryptionRule(metadata[metaEncryption]), Keys: map[string]string{}}
	for name, fingerprint := range metadata {
		if id, ok := strings.CutPrefix(name, metaKeyPrefix); ok && fingerprint != "" {
			stored.Keys[id] = fingerprint
		}
	}
	return stored
}

// Encryption returns what this process last read.
func (s *Namespace) Encryption() Encryption { return s.policy.Load().encryption }

// AmendEncryption sets the rule, unless that is undecided, and the given keys. An empty fingerprint removes its key.
func (s *Namespace) AmendEncryption(ctx context.Context, changes Encryption) error {
	metadata := map[string]string{}
	if changes.Rule != EncryptionUndecided {
		metadata[metaEncryption] = string(changes.Rule)
	}
	for id, fingerprint := range changes.Keys {
		metadata[metaKeyPrefix+id] = fingerprint
	}
	return s.change(ctx, metadata)
}
