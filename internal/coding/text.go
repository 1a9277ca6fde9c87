package coding

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/input"
)

// Errors, causes and reasons are encoded before they reach the rules, which copy them from events to actions
// like any other text. They are decoded where they leave the engine: see [TextReader].

// The letter after [input.EncodedTextMark] says what the codec was told that the text belongs to.
const (
	ofKey = "k"
	// ofNoKey is for the reason of a cancel-all, which the rules copy to many keys.
	ofNoKey = "a"
)

const (
	// Withheld is stored in place of a text that could not be encoded.
	Withheld = "(left out, as it could not be encrypted)"
	// Unreadable is shown in place of a text that cannot be decoded.
	Unreadable = "(encrypted)"

	// textPatience keeps a slow key service from holding up a cancel, the end of an attempt, or a reader.
	textPatience = 2 * time.Second
)

// EncodeText returns what to store for a text, which it first cuts to the limit. The reason of a cancel-all has no key.
// It cannot fail, since a cancel or the end of an attempt matters more than its text.
func (c Coder) EncodeText(ctx context.Context, kind, key, text string, limit int) string {
	if text == "" || c.Codec == nil && !c.required() {
		return PlainText(text)
	}
	stored, err := c.encodeText(ctx, kind, key, text, limit)
	if err != nil {
		c.Logger.WarnContext(ctx, "an error or a reason could not be encrypted, so it is left out", "kind", kind, "key", key, "error", err)
		return Withheld
	}
	return stored
}

// PlainText returns what to store for a text that is not to be encoded, so that it cannot pass for one that is.
func PlainText(text string) string {
	if IsEncodedText(text) {
		return "\uFFFD" + text[1:]
	}
	return text
}

// IsEncodedText reports whether a codec made a stored text.
func IsEncodedText(stored string) bool { return strings.HasPrefix(stored, input.EncodedTextMark) }

func (c Coder) encodeText(ctx context.Context, kind, key, text string, limit int) (string, error) {
	if c.Codec == nil {
		return "", errors.New("the namespace is encrypted, and this process has no encryption keys or codec")
	}
	ctx, cancel := context.WithTimeout(ctx, textPatience)
	defer cancel()
	owner := ofKey
	if key == "" {
		owner, kind = ofNoKey, ""
	}
	// A codec that adds much leaves room for less of the text.
	for text = input.ClipText(text, limit); text != ""; text = input.ClipText(text, len(text)/2) {
		encoded, err := call(ctx, c.Codec.Encode, encryption.Input{Kind: kind, Key: key, Text: true, Data: []byte(text)})
		if err != nil {
			return "", err
		}
		stored := input.EncodedTextMark + owner + base64.RawStdEncoding.EncodeToString(encoded)
		if input.EncodedTextFits(stored, limit) {
			return stored, nil
		}
	}
	return "", errors.New("the codec's output is too long")
}

// DecodeText returns a stored text as it was given, or [Unreadable].
func (c Coder) DecodeText(ctx context.Context, kind, key, stored string) string {
	rest, marked := strings.CutPrefix(stored, input.EncodedTextMark)
	if !marked || rest == "" {
		return stored
	}
	if strings.HasPrefix(rest, ofNoKey) {
		kind, key = "", ""
	}
	encoded, err := base64.RawStdEncoding.DecodeString(rest[len(ofKey):])
	if err != nil || len(encoded) == 0 {
		return Unreadable
	}
	ctx, cancel := context.WithTimeout(ctx, textPatience)
	defer cancel()
	plain, err := c.decode(ctx, encryption.Input{Kind: kind, Key: key, Text: true, Data: encoded})
	if err != nil {
		return Unreadable
	}
	return string(plain)
}
