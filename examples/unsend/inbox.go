package main

import (
	"fmt"
	"slices"
	"sync"
)

// Inbox stands in for the recipient's mail server.
type Inbox struct {
	mu    sync.Mutex
	mails []delivery
	taken int
}

type delivery struct {
	idempotencyKey, messageID string
	Mail
}

// Put delivers a mail, unless it has this one already. It returns the id that it has given to the mail.
func (in *Inbox) Put(idempotencyKey string, mail Mail) (messageID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, d := range in.mails {
		if d.idempotencyKey == idempotencyKey && d.Mail == mail {
			return d.messageID
		}
	}
	in.taken++
	messageID = fmt.Sprintf("<%d@mail.example>", in.taken)
	in.mails = append(in.mails, delivery{idempotencyKey, messageID, mail})
	return messageID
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
