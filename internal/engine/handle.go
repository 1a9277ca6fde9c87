package engine

// Handle is embedded in the scheduler that users hold. Its method is not
// exported, so only this module can get from a scheduler to its engine.
type Handle struct{ engine *Engine }

func (h *Handle) handle() *Handle { return h }

// Holder is a type that embeds a [Handle].
type Holder interface{ handle() *Handle }

// Of returns a holder's engine.
func Of(h Holder) *Engine { return h.handle().engine }

// Attach gives a new holder its engine, and returns it.
func Attach[H Holder](h H, e *Engine) H {
	h.handle().engine = e
	return h
}
