package main

import (
	"slices"
	"sync"
	"time"
)

// Mailer stands in for a service that sends mail.
type Mailer struct {
	now   func() time.Time
	mu    sync.Mutex
	mails []mail
}

type mail struct {
	idempotencyKey, to, text string
	at                       time.Time
}

func (m mail) String() string { return "to " + m.to + ": " + m.text }

// Send sends a mail, unless it has sent one with this key.
func (m *Mailer) Send(idempotencyKey, to, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.ContainsFunc(m.mails, func(sent mail) bool { return sent.idempotencyKey == idempotencyKey }) {
		m.mails = append(m.mails, mail{idempotencyKey, to, text, m.now()})
	}
}

// sent returns the mails, oldest first.
func (m *Mailer) sent() []mail {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.mails)
}
