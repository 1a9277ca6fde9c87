// Package health collects what is wrong in a process, so that the health check,
// the log and the metrics all tell of the same trouble, and name its cause.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// logEvery bounds how often one cause is logged, however many parts report it.
	logEvery = time.Minute
	// maxListed bounds the troubles that one error names.
	maxListed = 5
)

// Cause is a kind of trouble. It is a metric's attribute, so there are few.
type Cause string

// The causes, in the order in which an error lists them.
const (
	LostRecords   Cause = "lost_records"
	Restored      Cause = "restored"
	Closed        Cause = "closed"
	Writes        Cause = "writes"
	Queue         Cause = "queue"
	Timers        Cause = "timers"
	UnservedShard Cause = "unserved_shard"
	Leases        Cause = "leases"
	DamagedRecord Cause = "damaged_record"
	MissingKey    Cause = "missing_key"
	Cleaner       Cause = "cleaner"
	Reader        Cause = "reader"
	Source        Cause = "source"
	Broker        Cause = "broker"
	StorageFull   Cause = "storage_full"

	DroppedOccurrences Cause = "dropped_occurrences"
	DroppedEvents      Cause = "dropped_events"
	Copies             Cause = "copies"

	// Node says that a node of a cluster is away or behind. The others work on, so it fails no health check.
	Node Cause = "node"
	// Configuration says that new settings were refused. The old ones still work, so it fails no health check.
	Configuration Cause = "configuration"
	// Subscription says that events are not reaching another service. Actions run as usual, so it fails no health check.
	Subscription Cause = "subscription"
	// SetAside says that a rule could not use an event. Any sender can cause that, so it fails no health check.
	SetAside Cause = "set_aside"
	// Outbox says that rows of an outbox are not sent. Any writer can cause that, so it fails no health check.
	Outbox Cause = "outbox"
)

// Causes lists every cause.
func Causes() []Cause {
	return []Cause{
		LostRecords, Restored, Closed, Writes, Queue, Timers, UnservedShard, Leases,
		DamagedRecord, MissingKey, Cleaner, Reader, Source, Broker, StorageFull, DroppedOccurrences, DroppedEvents,
		Copies, Node, Configuration, Subscription, SetAside, Outbox,
	}
}

// Tracker holds a process's present troubles. It is safe for concurrent use.
type Tracker struct {
	logger *slog.Logger

	mu       sync.Mutex
	troubles map[source]trouble
	loggedAt map[Cause]time.Time
}

// source is a cause in one part, such as "shard 2" or "kind expire". Parts must be bounded in number.
type source struct {
	cause Cause
	part  string
}

type trouble struct {
	err error
	// until is zero for a trouble that lasts until it is cleared.
	until time.Time
}

// New returns a tracker with no trouble.
func New(logger *slog.Logger) *Tracker {
	return &Tracker{logger: logger, troubles: map[source]trouble{}, loggedAt: map[Cause]time.Time{}}
}

// Report says what is wrong in a part until the next report for it. A nil error says that it is well.
func (t *Tracker) Report(ctx context.Context, cause Cause, part string, err error) {
	t.report(ctx, source{cause, part}, trouble{err: err})
}

// ReportFor is [Tracker.Report] for trouble that no one will clear: it ends after d, unless it is reported again.
func (t *Tracker) ReportFor(ctx context.Context, d time.Duration, cause Cause, part string, err error) {
	t.report(ctx, source{cause, part}, trouble{err: err, until: time.Now().Add(d)})
}

func (t *Tracker) report(ctx context.Context, from source, found trouble) {
	t.mu.Lock()
	_, known := t.troubles[from]
	if found.err == nil {
		delete(t.troubles, from)
		t.mu.Unlock()
		return
	}
	t.troubles[from] = found
	// Each shard's loss has its own span of time, which the operator needs.
	due := time.Since(t.loggedAt[from.cause]) >= logEvery || from.cause == LostRecords && !known
	if due {
		t.loggedAt[from.cause] = time.Now()
	}
	t.mu.Unlock()
	if due {
		level := slog.LevelWarn
		if from.cause == LostRecords {
			level = slog.LevelError
		}
		t.logger.Log(ctx, level, "the scheduler is in trouble", "cause", from.cause, "in", from.part, "error", found.err)
	}
}

func (t *Tracker) present() map[source]trouble {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.troubles, func(_ source, found trouble) bool { return !found.until.IsZero() && time.Now().After(found.until) })
	return maps.Clone(t.troubles)
}

// Err returns the present troubles that fail a health check, or nil.
func (t *Tracker) Err() error {
	present := t.present()
	maps.DeleteFunc(present, func(from source, _ trouble) bool {
		return slices.Contains([]Cause{Node, Configuration, Subscription, SetAside, Outbox}, from.cause)
	})
	return describe(present)
}

// Trouble is all that is wrong for one cause.
type Trouble struct {
	Cause Cause
	Err   error
}

// Troubles returns the present troubles, in the order of [Causes].
func (t *Tracker) Troubles() (list []Trouble) {
	present := t.present()
	for _, cause := range Causes() {
		own := maps.Clone(present)
		maps.DeleteFunc(own, func(from source, _ trouble) bool { return from.cause != cause })
		if len(own) > 0 {
			list = append(list, Trouble{Cause: cause, Err: describe(own)})
		}
	}
	return list
}

func describe(troubles map[source]trouble) error {
	order := Causes()
	sources := slices.SortedFunc(maps.Keys(troubles), func(a, b source) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.cause), slices.Index(order, b.cause)), cmp.Compare(a.part, b.part))
	})
	var errs []error
	for _, from := range sources[:min(len(sources), maxListed)] {
		errs = append(errs, fmt.Errorf("%s: %w", from.part, troubles[from].err))
	}
	if more := len(sources) - maxListed; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}

// Counts returns how many parts have each cause, if only 0.
func (t *Tracker) Counts() map[Cause]int {
	counts := map[Cause]int{}
	for _, cause := range Causes() {
		counts[cause] = 0
	}
	for from := range t.present() {
		counts[from.cause]++
	}
	return counts
}
