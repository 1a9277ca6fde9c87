// Package coding runs a user's codec. It marks what the codec has made, bounds its size, and turns its panics into errors.
package coding

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// mark begins a payload or an output that a codec has made. No JSON begins with a zero byte. Saved
// progress may be any bytes, so it has no mark: its action says whether it is encoded.
const mark = "\x00enc"

// ErrEncrypted says that this process cannot decode what a codec has made.
var ErrEncrypted = errors.New("unless: encrypted data cannot be read by this process")

// IsEncoded reports whether a codec made a stored payload.
func IsEncoded(payload []byte) bool { return bytes.HasPrefix(payload, []byte(mark)) }

// Coder encodes and decodes with a codec. With none, it stores data as it is, unless the namespace forbids that.
type Coder struct {
	Codec encryption.Codec
	// Required, if it is set, reports whether the namespace takes only what a codec has made.
	Required func() bool
	// Logger hears of texts that are left out. It is needed with a Codec or with Required.
	Logger *slog.Logger
}

func (c Coder) required() bool { return c.Required != nil && c.Required() }

// Forbids reports whether the data cannot be stored for lack of a codec. An empty object tells nothing, so it can.
func (c Coder) Forbids(data []byte) bool {
	empty := len(data) == 0 || string(data) == "{}" || string(data) == "null"
	return c.Codec == nil && !empty && c.required()
}

func refusePlain(field string) error {
	return input.Refuse(field, "cannot be stored: the namespace is encrypted, and this process has no encryption keys or codec; "+
		"give it the keys, or allow unencrypted payloads with `unless require-encryption off`")
}

// EncodePayload returns what to store for a payload. One that is empty or already encoded stays as it is.
func (c Coder) EncodePayload(ctx context.Context, kind, key string, plain []byte) ([]byte, error) {
	if !IsEncoded(plain) && c.Forbids(plain) {
		return nil, refusePlain("payload")
	}
	if c.Codec == nil || len(plain) == 0 || IsEncoded(plain) {
		return plain, nil
	}
	if err := input.ValidatePayload(plain, false); err != nil {
		return nil, err
	}
	encoded, err := call(ctx, c.Codec.Encode, encryption.Input{Kind: kind, Key: key, Data: plain})
	if err != nil {
		return nil, fmt.Errorf("unless: encode the payload: %w", err)
	}
	stored := slices.Concat([]byte(mark), encoded)
	return stored, input.ValidatePayload(stored, true)
}

// DecodePayload returns the JSON of a stored payload, or an error that wraps [ErrEncrypted].
func (c Coder) DecodePayload(ctx context.Context, kind, key string, stored []byte) ([]byte, error) {
	if items, isList := bytes.CutPrefix(stored, []byte(listMark)); isList {
		return c.decodeItems(ctx, kind, key, items)
	}
	if !IsEncoded(stored) {
		return stored, nil
	}
	return c.decode(ctx, encryption.Input{Kind: kind, Key: key, Data: stored[len(mark):]})
}

// EncodeProgress returns the command that saves the progress.
func (c Coder) EncodeProgress(ctx context.Context, kind, key string, plain []byte) (rules.Progress, error) {
	if c.Forbids(plain) {
		return rules.Progress{}, refusePlain("progress")
	}
	if c.Codec == nil || len(plain) == 0 {
		return rules.Progress{Data: plain}, nil
	}
	if err := input.ValidateProgress(plain, false); err != nil {
		return rules.Progress{}, err
	}
	encoded, err := call(ctx, c.Codec.Encode, encryption.Input{Kind: kind, Key: key, Progress: true, Data: plain})
	if err != nil {
		return rules.Progress{}, fmt.Errorf("unless: encode the progress: %w", err)
	}
	return rules.Progress{Data: encoded, Encoded: true}, nil
}

// DecodeProgress returns progress that was saved encoded, or an error that wraps [ErrEncrypted].
func (c Coder) DecodeProgress(ctx context.Context, kind, key string, encoded []byte) ([]byte, error) {
	return c.decode(ctx, encryption.Input{Kind: kind, Key: key, Progress: true, Data: encoded})
}

// EncodeOutput returns what to store for a handler's output.
func (c Coder) EncodeOutput(ctx context.Context, kind, key string, plain []byte) (rules.Output, error) {
	if c.Forbids(plain) {
		return rules.Output{}, refusePlain("output")
	}
	if c.Codec == nil || len(plain) == 0 {
		return rules.Output{Data: plain}, nil
	}
	encoded, err := call(ctx, c.Codec.Encode, encryption.Input{Kind: kind, Key: key, Output: true, Data: plain})
	if err != nil {
		return rules.Output{}, fmt.Errorf("unless: encode the output: %w", err)
	}
	stored := slices.Concat([]byte(mark), encoded)
	return rules.Output{Data: stored, Encoded: true}, input.ValidateOutput(stored, true)
}

// DecodeOutput returns the JSON of a stored output, or an error that wraps [ErrEncrypted].
func (c Coder) DecodeOutput(ctx context.Context, kind, key string, stored []byte) ([]byte, error) {
	if !IsEncoded(stored) {
		return stored, nil
	}
	return c.decode(ctx, encryption.Input{Kind: kind, Key: key, Output: true, Data: stored[len(mark):]})
}

func (c Coder) decode(ctx context.Context, encoded encryption.Input) ([]byte, error) {
	if c.Codec == nil {
		return nil, fmt.Errorf("%w: it has no encryption keys or codec", ErrEncrypted)
	}
	plain, err := call(ctx, c.Codec.Decode, encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrEncrypted, err)
	}
	return plain, nil
}

// call recovers, since a codec also runs on goroutines where the user could not.
func call(ctx context.Context, f func(context.Context, encryption.Input) ([]byte, error), in encryption.Input) (out []byte, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("the codec panicked: %v", panicked)
		}
	}()
	if out, err = f(ctx, in); err == nil && len(out) == 0 {
		err = errors.New("the codec returned no data")
	}
	return out, err
}
