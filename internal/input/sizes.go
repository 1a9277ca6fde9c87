package input

import "errors"

// MaxPayloadBytes bounds a payload, and the list of a digest's.
const MaxPayloadBytes = 256 << 10

const (
	maxProgressBytes = 16 << 10
	maxOutputBytes   = 16 << 10
	// maxCodecBytes is how much a codec may add to each.
	maxCodecBytes = 4 << 10
	// maxStepsCodecBytes is how much it may add to the payloads of a sequence, which it encodes one by one.
	maxStepsCodecBytes = 32 << 10
)

// ValidatePayload checks the size of a payload, which may be a little larger once it is encoded.
func ValidatePayload(payload []byte, encoded bool) error {
	return validateSize("payload", len(payload), MaxPayloadBytes, encoded)
}

// ValidateStepPayloads checks the size that the payloads of a sequence have together.
func ValidateStepPayloads(size int, encoded bool) error {
	limit := MaxPayloadBytes
	if encoded {
		limit += maxStepsCodecBytes
	}
	if size > limit {
		return Refuse("sequence", "has payloads of %d bytes in all; the limit is %d KiB", size, limit>>10)
	}
	return nil
}

// ValidateProgress is [ValidatePayload] for saved progress.
func ValidateProgress(progress []byte, encoded bool) error {
	return validateSize("progress", len(progress), maxProgressBytes, encoded)
}

// ErrOutputSize is what the refusal of an output for its size matches.
var ErrOutputSize = errors.New("the output is too large")

type outputSizeError struct{ refusal error }

func (e outputSizeError) Error() string   { return e.refusal.Error() }
func (e outputSizeError) Unwrap() []error { return []error{e.refusal, ErrOutputSize} }

// ValidateOutput is [ValidatePayload] for a handler's output.
func ValidateOutput(output []byte, encoded bool) error {
	if err := validateSize("output", len(output), maxOutputBytes, encoded); err != nil {
		return outputSizeError{err}
	}
	return nil
}

func validateSize(field string, size, limit int, encoded bool) error {
	switch {
	case encoded && size > limit+maxCodecBytes:
		return Refuse(field, "is %d bytes once it is encoded; the limit is %d KiB", size, (limit+maxCodecBytes)>>10)
	case !encoded && size > limit:
		return Refuse(field, "is %d bytes; the limit is %d KiB", size, limit>>10)
	}
	return nil
}
