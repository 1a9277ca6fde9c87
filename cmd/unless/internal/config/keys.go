package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/unless/unless/encryption"
)

const (
	keysVariable = "UNLESS_ENCRYPTION_KEYS"
	keysFlag     = "--encryption-keys-file"
)

// LoadCodec reads the encryption keys from a file, or from the environment if path is empty. It returns nil if
// neither is given. Its errors leave out the path, in case a key was given in its place.
func LoadCodec(path string, readFile func(string) ([]byte, error)) (*encryption.AESGCM, error) {
	source := keysVariable
	// A variable that is set but empty is refused below, since payloads would otherwise be stored in the clear by mistake.
	text, inEnvironment := os.LookupEnv(keysVariable)
	switch {
	case path == "" && !inEnvironment:
		return nil, nil
	case path != "" && inEnvironment:
		return nil, fmt.Errorf("keep only one of %s and %s", keysFlag, keysVariable)
	case path != "":
		data, err := readFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read: %w", keysFlag, withoutPath(err))
		}
		source, text = keysFlag, strings.TrimPrefix(string(data), "\uFEFF")
	}
	codec, err := newCodec(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", source, strings.TrimPrefix(err.Error(), "unless: "))
	}
	return codec, nil
}

func newCodec(text string) (*encryption.AESGCM, error) {
	keys, err := encryption.ParseKeys(text)
	if err != nil {
		return nil, err
	}
	return encryption.NewAESGCM(keys...)
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
