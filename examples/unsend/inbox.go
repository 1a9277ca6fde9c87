package main

import (
	"slices"
	"sync"
)

// Inbox stands in for the recipient's mail server.
type Inbox struct {
	mu    sync.Mutex
	mails []delivery
}

type delivery struct {
	idempotencyKey string
	Mail
}

// Put delivers a mail, unless it has this one already.
func (in *Inbox) Put(idempotencyKey string, mail Mail) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if d := (delivery{idempotencyKey, mail}); !slices.Contains(in.mails, d) {
		in.mails = append(in.mails, d)
	}
}

// Remove recalls a mail.
func (in *Inbox) Remove(idempotencyKey string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.mails = slices.DeleteFunc(in.mails, func(d delivery) bool { return d.idempotencyKey == idempotencyKey })
}

// Texts returns what the recipient can read, oldest first.
func (in *Inbox) Texts() (texts []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, d := range in.mails {
		texts = append(texts, d.Text)
	}
	return texts
}
