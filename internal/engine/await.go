package engine

import "github.com/unless/unless/internal/await"

// Waiter returns a waiter for an action. With no id, it waits for the one that the key is about.
func (e *Engine) Waiter(kind, key, id string) *await.Waiter {
	return await.New(e.Log, e.Listeners, kind, key, id)
}
