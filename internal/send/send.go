// Package send makes one try at giving a message to a webhook or a NATS subject.
// Deliveries and subscriptions share it, and each has its own retries.
package send

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// defaultTimeout is below a handler's default timeout, so that the error can say who was silent.
const defaultTimeout = 30 * time.Second

// Message is what a target gets.
type Message struct {
	// ID is the same on every try, and has none of a user's text. It is signed, and a stream drops repeats by it.
	ID string
	// Header has values that are visible ASCII. See [Escape].
	Header map[string]string
	Body   []byte
}

// Escape makes a user's text fit for a header. It percent-encodes '%' and the bytes outside visible ASCII.
func Escape(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b > ' ' && b <= '~' && b != '%' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	cause := fmt.Errorf("no answer within %s: %w", timeout, context.DeadlineExceeded)
	return context.WithTimeoutCause(ctx, timeout, cause)
}
