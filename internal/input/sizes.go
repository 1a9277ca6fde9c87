package input

const (
	maxPayloadBytes  = 256 << 10
	maxProgressBytes = 16 << 10
	// maxCodecBytes is how much a codec may add to either.
	maxCodecBytes = 4 << 10
)

// ValidatePayload checks the size of a payload, which may be a little larger once it is encoded.
func ValidatePayload(payload []byte, encoded bool) error {
	return validateSize("payload", len(payload), maxPayloadBytes, encoded)
}

// ValidateProgress is [ValidatePayload] for saved progress.
func ValidateProgress(progress []byte, encoded bool) error {
	return validateSize("progress", len(progress), maxProgressBytes, encoded)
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
