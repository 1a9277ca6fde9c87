package admission

import "sync"

// slots counts a gate's slots.
type slots struct {
	mu sync.Mutex
	// open is how many there are now, which is at most size. After it has been lowered, more than that may still be in use.
	size, open, inUse int
	// recording counts the actions that have given up their slots, and whose results are not yet recorded.
	recording int
}

// Free is the number of slots that are not taken.
func (s *slots) Free() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.open-s.inUse, 0)
}

// Resize sets the number of slots, up to the kind's concurrency.
func (s *slots) Resize(open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = min(open, s.size)
}

// Take takes a slot if one is free. It calls freed once the next action may have it.
func (s *slots) Take(freed func()) (*Slot, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inUse >= s.open {
		return nil, false
	}
	s.inUse++
	return &Slot{slots: s, freed: freed}, true
}

func (s *slots) counts() (inUse, recording int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inUse, s.recording
}

// Slot is a slot that has been taken.
type Slot struct {
	slots     *slots
	freed     func()
	recording bool
}

// HandlerReturned frees the slot while the handler's result is being recorded, so that the next claim can share that write's sync.
// As many results may wait as there are slots. Any further one keeps its slot, which bounds the handlers that a crash makes run again.
func (s *Slot) HandlerReturned() {
	all := s.slots
	all.mu.Lock()
	s.recording = all.recording < all.size
	if s.recording {
		all.recording++
		all.inUse--
	}
	all.mu.Unlock()
	if s.recording {
		s.freed()
	}
}

// Close ends the action's use of the gate.
func (s *Slot) Close() {
	all := s.slots
	all.mu.Lock()
	if s.recording {
		all.recording--
	} else {
		all.inUse--
	}
	all.mu.Unlock()
	if !s.recording {
		s.freed()
	}
}
