package rules

import "github.com/unless/unless/internal/input"

// These names forward to package input, which new code calls directly.
var (
	Refuse        = input.Refuse
	ValidateName  = input.ValidateName
	ValidateKey   = input.ValidateKey
	ValidateID    = input.ValidateID
	ValidateLabel = input.ValidateLabel
)
