package admission

import "sync"

// resizing is the state of a gate whose number of slots follows a demand. A slot is closed by keeping it taken.
type resizing struct {
	mu sync.Mutex
	// closed counts those slots, and toClose is what that is to become. A slot that is in use is closed when it is released.
	closed, toClose int
}

// OpenClosed returns a gate that has no slot until [Gate.Resize] gives it some.
func (k Kind) OpenClosed() *Gate {
	g := k.Open()
	g.resizing = new(resizing)
	g.Resize(0)
	return g
}

// Resize sets the number of slots of a gate from [Kind.OpenClosed], up to its [Gate.Size].
func (g *Gate) Resize(slots int) {
	r := g.resizing
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.toClose = max(cap(g.slots)-slots, 0); r.closed > r.toClose; r.closed-- {
		<-g.slots
	}
	for ; r.closed < r.toClose; r.closed++ {
		select {
		case g.slots <- struct{}{}:
		default:
			return
		}
	}
}

// Release frees a slot.
func (g *Gate) Release() {
	if r := g.resizing; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.closed < r.toClose {
			r.closed++
			return
		}
	}
	<-g.slots
}

// InUse is the number of slots that actions have.
func (g *Gate) InUse() int {
	if r := g.resizing; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(g.slots) - r.closed
	}
	return len(g.slots)
}
