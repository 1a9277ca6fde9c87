package wire

// Next is in the answer to a command that has succeeded, if what it is about will not run when it is due.
// A retry that finds nothing has it too, if the action is held before its first attempt.
type Next struct {
	Cause Cause `json:"cause"`
	// Text says what stands in the way, and the way out.
	Text string `json:"text"`
	// Resume is the body of the POST /v1/resume that is the way out, if there is one.
	Resume *KindRequest `json:"resume,omitempty"`
}
