package eventlog

// PayloadOf returns the payload of an action or a series, from the record that holds it.
// The steps of a sequence share the record that scheduled them, and each has a part of its bytes.
func (r *Record) PayloadOf(id string) []byte {
	for i := range r.Events {
		event := &r.Events[i]
		if event.Span == nil || event.ActionID != id {
			continue
		}
		from, to := event.Span.From, event.Span.To
		if from < 0 || from >= to || to > len(r.Data) {
			return nil
		}
		return r.Data[from:to:to]
	}
	return r.Data
}
