package admission

// Slot is a slot that has been taken with [Gate.Acquire].
type Slot struct {
	Gate *Gate
	// Freed is called when the next action may have the slot.
	Freed func()

	recording bool
}

// HandlerReturned frees the slot while the handler's result is being recorded, so that the next claim can share that write's sync.
// As many results may wait as there are slots. Any further one keeps its slot, which bounds the handlers that a crash makes run again.
func (s *Slot) HandlerReturned() {
	if s.Gate.recording.Add(1) > int64(s.Gate.Size()) {
		s.Gate.recording.Add(-1)
		return
	}
	s.recording = true
	s.free()
}

// Close ends the action's use of the gate.
func (s *Slot) Close() {
	if s.recording {
		s.Gate.recording.Add(-1)
		return
	}
	s.free()
}

func (s *Slot) free() {
	s.Gate.Release()
	s.Freed()
}
