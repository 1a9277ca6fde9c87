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

// Stored is embedded in the record that users get, for the same purpose as [Handle].
type Stored struct{ record Record }

func (s Stored) stored() Record { return s.record }

// NewStored wraps a record.
func NewStored(r Record) Stored { return Stored{r} }

// RecordOf returns the whole of a record that embeds a [Stored].
func RecordOf[R interface{ stored() Record }](r R) Record { return r.stored() }
