package command

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// maxOutputDepth is what the HTTP API takes, so that an output has one limit wherever it comes from.
const maxOutputDepth = 64

// EncodeOutput returns the JSON of a handler's output, in bytes of its own. For null, which is no output, it returns nil.
// It refuses a value that would not arrive as it is, or that a client in another language could not read.
func EncodeOutput(value any) ([]byte, error) {
	encoded, err := EncodePayload(value)
	if refusal, ok := errors.AsType[*action.InputError](err); ok {
		return nil, input.Refuse("output", "%s", refusal.Problem)
	}
	if err != nil || len(encoded) == 0 {
		return nil, err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, encoded); err != nil {
		return nil, input.Refuse("output", "is not valid JSON")
	}
	output := compact.Bytes()
	if err := input.ValidateOutput(output, false); err != nil {
		return nil, err
	}
	if Depth(output) > maxOutputDepth {
		return nil, input.Refuse("output", "is nested more than %d deep", maxOutputDepth)
	}
	if string(output) == "null" {
		return nil, nil
	}
	return output, nil
}
