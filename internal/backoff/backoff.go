// Package backoff computes waits that grow. It has no clock and no randomness, so that the rules may use it.
package backoff

import "time"

// Doubled returns first, doubled n times, but at most limit.
func Doubled(first, limit time.Duration, n int) time.Duration {
	n = max(n, 0)
	if first > limit>>n {
		return limit
	}
	return first << n
}
