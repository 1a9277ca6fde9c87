package encryption

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	keyID     = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,32}$`)
	errNoKeys = errors.New("unless: no encryption key is given")
)

// Key is a secret with a name.
type Key struct {
	// ID is stored in the clear beside everything that the key encrypts: 1 to 32 letters, digits, '.', '_' or '-'.
	ID string
	// Secret is 16, 24 or 32 random bytes.
	Secret []byte `json:"-"`
}

// String leaves out the secret, so that a key which is logged by mistake stays secret.
func (k Key) String() string { return k.ID + ":<secret>" }

// ParseKeys reads keys of the form "id:base64", one to a line or with commas between them. It skips
// blank lines, and those that begin with '#'. Its errors name a key by its position, and never quote the text.
func ParseKeys(text string) ([]Key, error) {
	var keys []Key
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for field := range strings.SplitSeq(line, ",") {
			field = strings.TrimSpace(field)
			if field == "" {
				continue
			}
			id, encoded, found := strings.Cut(field, ":")
			secret, err := base64.StdEncoding.DecodeString(encoded)
			if !found || err != nil {
				return nil, fmt.Errorf("unless: encryption key %d must be an id, a colon and a secret in base64", len(keys)+1)
			}
			keys = append(keys, Key{ID: id, Secret: secret})
		}
	}
	if err := checkKeys(keys); err != nil {
		return nil, err
	}
	return keys, nil
}

func checkKeys(keys []Key) error {
	if len(keys) == 0 {
		return errNoKeys
	}
	positions := map[string]int{}
	for i, key := range keys {
		switch size := len(key.Secret); {
		case !keyID.MatchString(key.ID):
			return fmt.Errorf("unless: the id of encryption key %d must be 1 to 32 letters, digits, '.', '_' or '-'", i+1)
		case size != 16 && size != 24 && size != 32:
			return fmt.Errorf("unless: the secret of encryption key %d must be 16, 24 or 32 bytes, not %d", i+1, size)
		case positions[key.ID] != 0:
			return fmt.Errorf("unless: encryption keys %d and %d have the same id", positions[key.ID], i+1)
		}
		positions[key.ID] = i + 1
	}
	return nil
}
