package main

import (
	"slices"
	"sync"
	"time"
)

// Provider stands in for a service that sends text messages.
type Provider struct {
	now   func() time.Time
	mu    sync.Mutex
	texts []text
}

type text struct {
	idempotencyKey, from, to, body string
	at                             time.Time
}

func (t text) String() string { return t.from + " to " + t.to + ": " + t.body }

// Send sends a text, unless it has sent one with this key.
func (p *Provider) Send(idempotencyKey, from, to, body string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.texts, func(sent text) bool { return sent.idempotencyKey == idempotencyKey }) {
		p.texts = append(p.texts, text{idempotencyKey, from, to, body, p.now()})
	}
}

// sent returns the texts, oldest first.
func (p *Provider) sent() []text {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.texts)
}
