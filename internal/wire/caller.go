package wire

// Caller says what the token of a request may do.
type Caller struct {
	// Token is its name.
	Token string `json:"token"`
	// Roles includes those that come with admin.
	Roles []string `json:"roles"`
	// Kinds is nil if it reaches every kind.
	Kinds []string `json:"kinds,omitempty"`
}
