package eventlog

import (
	"context"
	"errors"

	"github.com/unless/unless/action"
)

// LacksRoomToStart reports whether an action's next attempt has to wait for room in the storage.
func (s *Store) LacksRoomToStart(ctx context.Context, a action.Action) bool {
	return errors.Is(s.Room.Admit(ctx, purposeOfStart(a), 0), ErrStorageFull)
}
