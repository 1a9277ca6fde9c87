package server

import (
	"context"

	"github.com/unless/unless/internal/wire"
)

func (s *Server) requireEncryption(ctx context.Context, request wire.EncryptionRequest) (wire.EncryptionResult, error) {
	return wire.EncryptionResult(request), s.scheduler.RequireEncryption(ctx, request.Required)
}
