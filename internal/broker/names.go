package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

// StorageName makes a name safe as a folder. The broker keeps streams and
// consumers in folders, and some file systems cannot tell "Mail" from "mail".
func StorageName(name string) string {
	if name == strings.ToLower(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name + "-" + hex.EncodeToString(sum[:4])
}

// StreamName returns the name of one of the namespace's streams or buckets, such as "READY".
func (s *Namespace) StreamName(part string) string {
	return "UNLESS_" + StorageName(s.Name) + "_" + part
}

// Subject returns a subject of the namespace. The tokens must not be users' text.
func (s *Namespace) Subject(tokens ...string) string {
	return "unless." + s.Name + "." + strings.Join(tokens, ".")
}

// LogPrefix is what the subjects of a shard's timelines begin with.
func (s *Namespace) LogPrefix(shard int) string { return s.Subject("log", strconv.Itoa(shard), "") }

// RunQueue is the subject in READY of the hints for a kind's handler.
func (s *Namespace) RunQueue(kind string) string { return s.Subject("ready", "run", kind) }

// KindConsumerPrefix begins the name of every [KindConsumer].
const KindConsumerPrefix = "run_"

// KindConsumer is the name of the consumer of a kind's [Namespace.RunQueue].
func KindConsumer(kind string) string { return KindConsumerPrefix + StorageName(kind) }

// DueQueue is a subject in DUE of a kind. The rest begins with the hash of a tenant.
func (s *Namespace) DueQueue(kind, rest string) string { return s.Subject("due", kind, rest) }

// UpkeepQueue is the subject in READY of the hints that need no handler, for one cause.
func (s *Namespace) UpkeepQueue(cause string) string { return s.Subject("ready", cause) }

// ErasingPrefix is what the subjects in TIMERS begin with that announce an erase in a shard.
func (s *Namespace) ErasingPrefix(shard int) string {
	return s.Subject("timers", "erasing", strconv.Itoa(shard), "")
}

func (s *Namespace) logName(shard int) string { return s.StreamName("LOG_" + strconv.Itoa(shard)) }
