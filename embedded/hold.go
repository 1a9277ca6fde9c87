package embedded

import (
	"net"
	"sync"
)

const (
	// maxHeldBytes bounds what waits for the next sync. Beyond it the server has to wait.
	maxHeldBytes = 16 << 20
	readBytes    = 64 << 10
	// keptBytes is the largest buffer that is used again, so that a burst does not keep its memory.
	keptBytes = 1 << 20
)

// heldConn is a client's end of a connection to the server. It holds back what the server sends until all that the
// server had written by then is on disk. So no answer, read or delivery shows a write that a power cut could take back.
type heldConn struct {
	net.Conn
	sync func() error
	// released is the rest of buffer that Read has yet to hand out. Only Read uses the two.
	buffer, released []byte

	mu      sync.Mutex
	changed sync.Cond
	held    []byte
	// err is why nothing more will be held.
	err error
}

func hold(conn net.Conn, sync func() error) *heldConn {
	c := &heldConn{Conn: conn, sync: sync}
	c.changed.L = &c.mu
	go c.collect()
	return c
}

// collect reads from the server, also while a sync runs, so that the next sync serves all that came meanwhile.
func (c *heldConn) collect() {
	chunk := make([]byte, readBytes)
	for {
		n, err := c.Conn.Read(chunk)
		if !c.add(chunk[:n]) {
			return
		}
		if err != nil {
			c.end(err)
			return
		}
	}
}

// add waits for room, and reports whether the connection is still open.
func (c *heldConn) add(chunk []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.held)+len(chunk) > maxHeldBytes && c.err == nil {
		c.changed.Wait()
	}
	if c.err != nil {
		return false
	}
	c.held = append(c.held, chunk...)
	c.changed.Broadcast()
	return true
}

func (c *heldConn) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = cause
	}
	c.changed.Broadcast()
}

// Read runs the sync itself, which spares each answer a change of goroutine. It serves one caller at a time.
func (c *heldConn) Read(p []byte) (int, error) {
	if len(c.released) == 0 {
		if err := c.takeHeld(); err != nil {
			return 0, err
		}
		if err := c.sync(); err != nil {
			return 0, err
		}
		c.released = c.buffer
	}
	n := copy(p, c.released)
	c.released = c.released[n:]
	return n, nil
}

// takeHeld waits until the server has sent something, and moves all of it to the buffer.
func (c *heldConn) takeHeld() error {
	if cap(c.buffer) > keptBytes {
		c.buffer, c.released = nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.held) == 0 {
		if c.err != nil {
			return c.err
		}
		c.changed.Wait()
	}
	c.buffer, c.held = c.held, c.buffer[:0]
	c.changed.Broadcast()
	return nil
}

func (c *heldConn) Close() error {
	c.end(net.ErrClosed)
	return c.Conn.Close()
}
