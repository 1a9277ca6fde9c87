package action

// InputError says why a command was refused. Nothing was written.
type InputError struct {
	// Field is the input's name as in the HTTP API, such as "start_within".
	Field string
	// Problem continues a sentence that begins with the field.
	Problem string
}

// Error names the field and its problem.
func (e *InputError) Error() string { return "unless: " + e.Field + " " + e.Problem }
