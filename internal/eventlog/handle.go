package eventlog

// Handle is embedded in the store that users hold, which has only the reads. Its
// method is not exported, so only this module can get from that store to the whole log.
type Handle struct{ log *Store }

func (h *Handle) handle() *Handle { return h }

// Holder is a type that embeds a [Handle].
type Holder interface{ handle() *Handle }

// Of returns the log that a holder reads.
func Of(h Holder) *Store { return h.handle().log }

// Attach makes a new holder read the log, and returns it.
func Attach[H Holder](h H, log *Store) H {
	h.handle().log = log
	return h
}
