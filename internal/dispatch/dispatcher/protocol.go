package dispatcher

import (
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// heartbeatEvery is how often a worker lists the grants that it has.
	heartbeatEvery = time.Second
	// grantLapse is how long the dispatcher keeps a grant that it has not heard of. It is a second longer than
	// grantTrust, for which a worker takes a place to be its own after the report that the dispatcher answered.
	grantLapse = 5 * time.Second
	grantTrust = 4 * time.Second

	// These keep a message far below the broker's limit.
	notesPerReport  = 4096
	grantsPerNotice = 1024
	idsPerNotice    = 8192

	// nudgeStarted says that a dispatcher has started, and knows no worker yet.
	nudgeStarted = "dispatcher"
)

func reportSubject(ns *broker.Namespace) string { return ns.Subject("dispatch", "reports") }

func noticeSubject(ns *broker.Namespace, worker string) string {
	return ns.Subject("dispatch", "workers", worker)
}

// Limits are those of a queue that the dispatcher keeps to. Zero means no limit.
type Limits struct {
	FleetConcurrency  int `json:"fleet_concurrency,omitempty"`
	TenantConcurrency int `json:"tenant_concurrency,omitempty"`
	// TenantInterval is the least time between one tenant's starts.
	TenantInterval time.Duration `json:"tenant_interval,omitempty"`
	// KindInterval is that between any two starts. The workers wait for it themselves,
	// and the dispatcher only grants no further ahead than they need.
	KindInterval time.Duration `json:"kind_interval,omitempty"`
	// SharedRate names a rate that the kind shares with others, and SharedInterval is the time between its turns.
	SharedRate     string        `json:"shared_rate,omitempty"`
	SharedInterval time.Duration `json:"shared_interval,omitempty"`
}

func (l Limits) countsPlaces() bool { return l.FleetConcurrency > 0 || l.TenantConcurrency > 0 }

// strictest gives the limits that keep the promises of two workers, which differ during a deployment.
func (l Limits) strictest(other Limits) Limits {
	lower := func(a, b int) int {
		if a == 0 || b == 0 {
			return max(a, b)
		}
		return min(a, b)
	}
	return Limits{
		FleetConcurrency:  lower(l.FleetConcurrency, other.FleetConcurrency),
		TenantConcurrency: lower(l.TenantConcurrency, other.TenantConcurrency),
		TenantInterval:    max(l.TenantInterval, other.TenantInterval),
		KindInterval:      max(l.KindInterval, other.KindInterval),
		SharedRate:        max(l.SharedRate, other.SharedRate), // If they differ, either will do.
		SharedInterval:    max(l.SharedInterval, other.SharedInterval),
	}
}

// reportType says how a report travels, and what it has.
type reportType uint8

const (
	// update has what has changed at a worker. Updates are numbered, so that the dispatcher notices a lost one.
	update reportType = iota
	// wholeUpdate is an update with the offers of all the worker's queues.
	wholeUpdate
	// heartbeat lists a worker's grants, and repeats the number of its last update. It always goes through the
	// broker, so that a deposed dispatcher in the worker's own process cannot keep it from the present one.
	heartbeat
	// aside has notes from a process that does not have their grants.
	aside
	// bounce is made by the dispatcher itself, when the broker says that no one listens for a worker's notices.
	bounce
)

// report is what the dispatcher is told.
type report struct {
	Type   reportType `json:"type"`
	Worker string     `json:"worker,omitempty"`
	Number uint64     `json:"number,omitempty"`
	// Sent is by the worker's own monotonic clock.
	Sent   time.Duration `json:"sent,omitempty"`
	Notes  []note        `json:"notes,omitempty"`
	Offers []offer       `json:"offers,omitempty"`
	// Gone says that the worker has stopped, and has no grant left.
	Gone bool `json:"gone,omitempty"`

	// replyTo is set if the worker asks whether the dispatcher rests.
	replyTo string
}

// offer says what a worker can take from one queue.
type offer struct {
	Queue  string `json:"queue"`
	Limits Limits `json:"limits,omitzero"`
	// Free counts its free slots, after it has received the grant that Received names.
	Free     int    `json:"free,omitempty"`
	Received uint64 `json:"received,omitempty"`
}

type noteType uint8

const (
	// noteAdmitted says that the grant has had its turn under the kind's rates.
	noteAdmitted noteType = iota
	// noteStarted says that its handler started at the note's time.
	noteStarted
	// noteSetAside says that it will not start, and that the worker is going to put its hint back in DUE.
	noteSetAside
	// noteHandedOver says that it runs in a worker that pulls. It keeps its place until any process reports it done, or its lease lapses.
	noteHandedOver
	// noteDone says that its hint is no longer needed, and that its place is free.
	noteDone
	// noteReturned says that it is to be granted again.
	noteReturned
	// noteKept says that the worker still has it.
	noteKept
	// noteWait names no grant. It makes a tenant wait until the note's time.
	noteWait
)

// note is one piece of news. Their order matters: a tenant's wait must come before the end of the attempt that asked for it.
type note struct {
	Type  noteType `json:"type"`
	Grant uint64   `json:"grant,omitempty"`
	// At is in Unix nanoseconds.
	At     int64       `json:"at,omitempty"`
	Queue  string      `json:"queue,omitempty"`
	Tenant hint.Tenant `json:"tenant,omitempty"`
}

// given is a grant on its way to its worker.
type given struct {
	ID   uint64    `json:"id"`
	Hint hint.Hint `json:"hint"`
	// Placed says that it counts against a limit on concurrency until its handler has returned.
	Placed bool `json:"placed,omitempty"`
	// Answers is the Sent of the worker's latest report when the grant was made.
	Answers time.Duration `json:"answers"`
}

// notice is what the dispatcher tells a worker.
type notice struct {
	// Run tells one dispatcher from the next.
	Run    uint64  `json:"run"`
	Grants []given `json:"grants,omitempty"`
	// Kept has the grants that are still the worker's, of those in the heartbeat whose Sent was Answers.
	Kept    []uint64      `json:"kept,omitempty"`
	Answers time.Duration `json:"answers,omitempty"`
	// Recalled are to be returned unless they have started, because their tenants now have to wait.
	Recalled []uint64 `json:"recalled,omitempty"`
	// Resend asks for a whole update.
	Resend bool `json:"resend,omitempty"`
}

func (n notice) isEmpty() bool { return len(n.Grants)+len(n.Kept)+len(n.Recalled) == 0 && !n.Resend }

// takePart removes as much as fits in one message.
func (n *notice) takePart() notice {
	part := notice{Answers: n.Answers, Resend: n.Resend}
	n.Resend = false
	part.Grants, n.Grants = split(n.Grants, grantsPerNotice)
	part.Kept, n.Kept = split(n.Kept, idsPerNotice)
	if len(n.Grants) == 0 { // A recall must not come before its grant.
		part.Recalled, n.Recalled = split(n.Recalled, idsPerNotice)
	}
	return part
}

func split[T any](all []T, most int) (first, rest []T) {
	if len(all) <= most {
		return all, nil
	}
	return all[:most], all[most:]
}

// restAnswer answers a heartbeat that is sent as a request, which only tests on fake time do.
type restAnswer struct {
	Resting bool `json:"resting"`
	// Until is when a tenant's wait next ends, in Unix nanoseconds, or 0.
	Until int64 `json:"until"`
	// Granted is the sum of the ids of the worker's grants. A count would take an earlier dispatcher's grant
	// for the one that is on its way to replace it.
	Granted uint64 `json:"granted"`
	// Followed is how far DUE has been followed.
	Followed uint64 `json:"followed"`
	// Backlog has the queues with hints that would be granted if a worker had room.
	Backlog []string `json:"backlog,omitempty"`
}
