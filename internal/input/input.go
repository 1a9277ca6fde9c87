// Package input has the limits on what a user gives, the checks of single values against them, and the error that
// refuses a value. Every check returns nil or an [*action.InputError] that names the field.
package input

import (
	"fmt"

	"github.com/unless/unless/action"
)

// Refuse returns the error for bad input. The format continues a sentence that begins with the field.
func Refuse(field, format string, args ...any) error {
	return &action.InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
