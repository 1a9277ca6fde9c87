// Package encryption keeps payloads, saved progress, outputs, errors and reasons secret from the broker and from an
// outbox's database. Give a scheduler an [AESGCM], or a [Codec] of your own, in its Config.
package encryption

import "context"

// Codec turns payloads, saved progress, outputs and texts into the bytes that are stored, and back. It must be safe for
// concurrent use. It is never given empty data, and must not change the data that it is given.
//
// An error or a panic from Encode fails the call, and nothing is written.
// An error or a panic from Decode fails the attempt, which is retried.
// A text is the exception: one that cannot be encoded or decoded is replaced by a remark that says so.
// An output that cannot be encoded is left out, and its action is still completed.
type Codec interface {
	// Encode returns the bytes to store. They may exceed the size
	// limit of a payload, of progress or of an output by up to 4,000 bytes.
	Encode(ctx context.Context, plain Input) ([]byte, error)
	// Decode gets what Encode returned, perhaps long ago. It never gets data that was stored without a codec.
	Decode(ctx context.Context, encoded Input) ([]byte, error)
}

// Input is the data that a [Codec] works on, with the kind and key that it belongs to.
type Input struct {
	// Kind and Key are those of the action or the series. Both are empty for the reason of a cancel-all.
	Kind, Key string
	// Progress says that Data is saved progress, and not a payload.
	Progress bool
	// Output says that Data is a handler's output, and not a payload.
	Output bool
	// Text says that Data is a handler's error, the cause of a snooze or the reason of a cancel, and not a payload.
	Text bool
	// Data is the bytes to encode or to decode.
	Data []byte
}
