package server

import (
	"context"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// update replaces the payload, unless the request has a base. Then it changes only what differs from that.
func (s *Server) update(ctx context.Context, r wire.UpdateRequest) (wire.Result, error) {
	if r.Base == nil {
		return s.amend(ctx, r.Command())
	}
	if r.IfVersion == nil {
		return wire.Result{}, input.Refuse("base", "needs if_version, to say which payload it was read from")
	}
	decision, err := engine.Of(s.scheduler).Edit(ctx, r.Command(), func(stored []byte) ([]byte, error) {
		return command.MergeEdit(stored, r.Base, r.Payload)
	})
	return s.showDecided(ctx, decision).result(decision), err
}
