package action

import (
	"fmt"
	"strconv"
)

// Priority says which of several due actions starts first. The greater value is the higher priority.
// As text and in JSON it is "low", "normal" or "high".
type Priority int8

const (
	// PriorityLow gives way to the others: a marketing mail.
	PriorityLow Priority = -1
	// PriorityNormal is the default.
	PriorityNormal Priority = 0
	// PriorityHigh passes the others: a password reset.
	PriorityHigh Priority = 1
)

// String gives the priority's name.
func (p Priority) String() string {
	switch p {
	case PriorityLow:
		return "low"
	case PriorityNormal:
		return "normal"
	case PriorityHigh:
		return "high"
	}
	return strconv.Itoa(int(p))
}

// MarshalText gives the priority's name.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a priority's name. It refuses any other text with an [InputError].
func (p *Priority) UnmarshalText(text []byte) error {
	for known := PriorityLow; known <= PriorityHigh; known++ {
		if string(text) == known.String() {
			*p = known
			return nil
		}
	}
	return &InputError{Field: "priority", Problem: fmt.Sprintf("must be high, normal or low, not %.32q", text)}
}
