package wire

// ConcernParked is the cause for actions that have failed for good. Every other cause is a status.
const ConcernParked = "parked"

// Concern is one reason why a kind needs attention.
type Concern struct {
	Cause string `json:"cause"`
	// Text says what is wrong, and what may help.
	Text string `json:"text"`
	// Tenant is the one that floods the kind.
	Tenant string `json:"tenant,omitempty"`
}
