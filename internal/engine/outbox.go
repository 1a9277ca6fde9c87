package engine

import (
	"context"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/wire"
)

// OutboxPageSize is how many rows a full page of [Outbox.FailedRows] has.
const OutboxPageSize = 100

// Outbox is what the HTTP API shows of the outbox that its process relays.
type Outbox interface {
	// Backlog counts the rows of the kinds, or with nil all rows.
	Backlog(ctx context.Context, kinds []string) (wire.OutboxStats, error)
	// FailedRows returns a page of the rows after a number that are parked or wait for a retry.
	FailedRows(ctx context.Context, after int64) ([]wire.OutboxRow, error)
	// Discard deletes a row that has failed, and reports whether there was one.
	Discard(ctx context.Context, row int64) (bool, error)
}

// ShowOutbox gives the HTTP API an outbox to show.
func (e *Engine) ShowOutbox(outbox Outbox) { e.outbox.Store(&outbox) }

// Outbox returns what [Engine.ShowOutbox] was given, or nil.
func (e *Engine) Outbox() Outbox {
	if shown := e.outbox.Load(); shown != nil {
		return *shown
	}
	return nil
}

// ServeDefaults says which defaults this process's HTTP API gives each kind. The map must not change afterwards.
func (e *Engine) ServeDefaults(byKind map[string]command.Defaults) { e.servedDefaults.Store(&byKind) }

// ServedDefaults returns what [Engine.ServeDefaults] was last given for a kind, which its rows in an outbox get too.
func (e *Engine) ServedDefaults(kind string) command.Defaults {
	if byKind := e.servedDefaults.Load(); byKind != nil {
		return (*byKind)[kind]
	}
	return command.Defaults{}
}

// KeepsBaggage reports whether the user has turned baggage on.
func (e *Engine) KeepsBaggage() bool { return e.telemetry.Baggage }
