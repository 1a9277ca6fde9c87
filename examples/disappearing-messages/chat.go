package main

import (
	"sync"
	"time"
)

// Chat stands in for the database that the instances share.
type Chat struct {
	// Deletions reports each message once, as it goes.
	Deletions chan Deletion

	mu    sync.Mutex
	texts map[string]string
}

// Deletion says which instance deleted a message, and how long after its time.
type Deletion struct {
	ID, By string
	Late   time.Duration
}

// NewChat returns an empty chat.
func NewChat() *Chat {
	return &Chat{Deletions: make(chan Deletion, messages), texts: map[string]string{}}
}

// Post adds a message.
func (c *Chat) Post(id, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.texts[id] = text
}

// Delete removes a message. Doing so again changes nothing.
func (c *Chat) Delete(id, by string, late time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, there := c.texts[id]; there {
		delete(c.texts, id)
		c.Deletions <- Deletion{ID: id, By: by, Late: late}
	}
}

// Len counts the messages that are left.
func (c *Chat) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.texts)
}
