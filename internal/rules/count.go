package rules

// GivenCount returns the Count of a recurrence whose user has given n. Zero would mean no end, so it
// becomes a count that is refused.
func GivenCount(n int) int {
	if n == 0 {
		return -1
	}
	return n
}
