package wire

// EncryptionRequest is the body of POST /v1/encryption.
type EncryptionRequest struct {
	Required bool `json:"required"`
}

// EncryptionResult answers POST /v1/encryption.
type EncryptionResult struct {
	Required bool `json:"required"`
}
