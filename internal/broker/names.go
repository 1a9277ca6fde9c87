package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

// StorageName makes a name safe as a folder. The broker keeps streams
// in folders, and some file systems cannot tell "Mail" from "mail".
func StorageName(name string) string {
	if name == strings.ToLower(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name + "-" + hex.EncodeToString(sum[:4])
}

// StreamName returns the name of one of the namespace's streams or buckets, such as "DUE".
func (s *Namespace) StreamName(part string) string {
	return "UNLESS_" + StorageName(s.Name) + "_" + part
}

// Subject returns a subject of the namespace. The tokens must not be users' text.
func (s *Namespace) Subject(tokens ...string) string {
	return "unless." + s.Name + "." + strings.Join(tokens, ".")
}

// LogPrefix is what the subjects of a shard's timelines begin with.
func (s *Namespace) LogPrefix(shard int) string { return s.Subject("log", strconv.Itoa(shard), "") }

// DueQueue is a subject in DUE of a queue. The rest begins with the hash of a tenant.
func (s *Namespace) DueQueue(queue, rest string) string { return s.Subject("due", queue, rest) }

// ErasingPrefix is what the subjects in TIMERS begin with that announce an erase in a shard.
func (s *Namespace) ErasingPrefix(shard int) string {
	return s.Subject("timers", "erasing", strconv.Itoa(shard), "")
}

func (s *Namespace) logName(shard int) string { return s.StreamName("LOG_" + strconv.Itoa(shard)) }
