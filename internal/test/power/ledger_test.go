//go:build power && linux

package power

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unless/unless/action"
)

// maxViolations keeps the report of a great loss readable.
const maxViolations = 10

// stage is how far an action has come. It never goes back, unless a write is lost.
type stage int

const (
	unanswered stage = iota
	waiting
	started
	completed
	cancelled
	// gone is erased, forgotten, or never stored.
	gone
)

func (s stage) String() string {
	return [...]string{"unanswered", "waiting", "started", "completed", "cancelled", "gone"}[s]
}

var stageOfState = map[action.State]stage{
	action.StateWaiting: waiting, action.StateStarted: started, action.StateRetrying: started,
	action.StateCompleted: completed, action.StateCancelled: cancelled, "": gone,
}

var stageOfOutcome = map[action.Outcome]stage{action.Scheduled: waiting, action.Cancelled: cancelled, action.Erased: gone}

type progress struct {
	stage   stage
	attempt int
}

func (p progress) before(other progress) bool {
	return cmp.Or(cmp.Compare(p.stage, other.stage), cmp.Compare(p.attempt, other.attempt)) < 0
}

// news is progress that the node has told of.
type news struct {
	progress
	beat int
}

// entry is what is known of one key.
type entry struct {
	dueAt time.Time
	// kept is on the disk for sure, and told has been heard since the last cut, in rising order.
	kept progress
	told []news
	// These say what may have ended the action. Each is zero if that has not happened.
	cancelAskedAt, eraseAskedAt, firstRunAt time.Time
	// lastAttempt is the highest that has run since the last cut.
	lastAttempt int
	// erased says that an erase was answered.
	erased bool
	// audited says that kept was read from the disk, and that nothing has been asked or told since.
	audited bool
	// story is for the report of a violation.
	story []string
}

func (e *entry) latest() progress {
	if len(e.told) == 0 {
		return e.kept
	}
	return e.told[len(e.told)-1].progress
}

// isFar reports whether the action waits for years.
func (e *entry) isFar() bool { return time.Until(e.dueAt) > year/2 }

func (e *entry) isUnfinished() bool { return !e.isFar() && e.latest().stage < completed }

// explains reports whether something that the test has done or seen could have brought the action to a stage.
func (e *entry) explains(s stage, now time.Time) bool {
	pastRetention := func(t time.Time) bool { return !t.IsZero() && now.Sub(t) >= retention }
	switch s {
	case started:
		return !now.Before(e.dueAt)
	case completed:
		return !e.firstRunAt.IsZero()
	case cancelled:
		return !e.cancelAskedAt.IsZero()
	case gone:
		known := e.latest().stage
		return known == unanswered || known == gone || !e.eraseAskedAt.IsZero() ||
			pastRetention(e.cancelAskedAt) || pastRetention(e.firstRunAt)
	}
	return true
}

// ledger holds all that the nodes on one disk have said, and judges it. It is safe for concurrent use.
type ledger struct {
	// beatsAtRisk is for how many beats an answer may still be lost.
	beatsAtRisk int

	mu          sync.Mutex
	entries     map[string]*entry
	cuts, beats int
	// auditing says that the node is not running and gets only reads, so that each shows what is on the disk.
	auditing   bool
	violations []string
	// kept counts the news that was held to have survived a cut, and runs the handlers that began.
	kept map[stage]int
	runs int
}

func newLedger(beatsAtRisk int) *ledger {
	return &ledger{beatsAtRisk: beatsAtRisk, entries: map[string]*entry{}, kept: map[stage]int{}}
}

func (l *ledger) write(e *entry, format string, args ...any) {
	when := fmt.Sprintf("%s, after cut %d, beat %d: ", time.Now().Format("15:04:05.000"), l.cuts, l.beats)
	e.story = append(e.story, when+fmt.Sprintf(format, args...))
}

func (l *ledger) violate(key, format string, args ...any) {
	lines := []string{key + " " + fmt.Sprintf(format, args...)}
	if e := l.entries[key]; e != nil {
		lines = append(lines, e.story...)
	}
	l.violations = append(l.violations, strings.Join(lines, "\n    "))
}

func (l *ledger) verdict() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.violations) == 0 {
		return nil
	}
	first := l.violations[:min(len(l.violations), maxViolations)]
	return fmt.Errorf("%d violations after cut %d:\n%s", len(l.violations), l.cuts, strings.Join(first, "\n"))
}

// noteOrder is called before the order is sent, since it may take effect and get no answer.
func (l *ledger) noteOrder(o order) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[o.Key]
	switch o.Verb {
	case verbSchedule:
		e = &entry{dueAt: o.DueAt}
		l.entries[o.Key] = e
	case verbCancel:
		e.cancelAskedAt = cmp.Or(e.cancelAskedAt, time.Now())
	case verbErase:
		e.eraseAskedAt = time.Now()
	case verbRun:
		l.auditing = false
		return
	default:
		return
	}
	e.audited = false
	l.write(e, "asked to %s", o.Verb)
}

func (l *ledger) hear(r report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case r.Beat:
		l.beats++
	case r.Run != nil:
		l.hearRun(*r.Run)
	case r.Answer.Order.Verb == verbHealth:
		// A trouble may pass, so the caller judges it.
	case r.Answer.Error != "":
		l.violate(r.Answer.Order.Key, "failed to %s: %s", r.Answer.Order.Verb, r.Answer.Error)
	case r.Answer.Order.Verb == verbRead:
		l.hearReading(*r.Answer)
	case r.Answer.Outcome != "":
		l.hearOutcome(r.Answer.Order.Key, r.Answer.Outcome)
	}
}

func (l *ledger) tell(e *entry, p progress) {
	if e.latest().before(p) {
		e.told = append(e.told, news{progress: p, beat: l.beats})
		e.audited = false
	}
}

func (l *ledger) hearOutcome(key string, outcome action.Outcome) {
	e := l.entries[key]
	l.write(e, "answered %s", outcome)
	if outcome == action.Cancelled && e.latest().attempt > 0 {
		l.violate(key, "was answered cancelled, though it had started")
	}
	e.erased = e.erased || outcome == action.Erased
	l.tell(e, progress{stage: stageOfOutcome[outcome]})
}

func (l *ledger) hearRun(r run) {
	e := l.entries[r.Key]
	if e == nil {
		l.violate(r.Key, "ran, and was never scheduled")
		return
	}
	l.runs++
	l.write(e, "ran attempt %d", r.Attempt)
	e.firstRunAt = cmp.Or(e.firstRunAt, r.At)
	overtaken := r.Attempt < e.lastAttempt
	e.lastAttempt = max(e.lastAttempt, r.Attempt)

	switch known, now := e.latest(), (progress{started, r.Attempt}); {
	case r.At.Before(e.dueAt):
		l.violate(r.Key, "ran %s early", e.dueAt.Sub(r.At))
	case !r.Intact:
		l.violate(r.Key, "ran with another payload")
	case overtaken:
		// The handler stalled for longer than its lease before it could report.
	case !known.before(now):
		l.violate(r.Key, "ran attempt %d, though it was %s at attempt %d", r.Attempt, known.stage, known.attempt)
	default:
		l.tell(e, now)
	}
}

func (l *ledger) hearReading(a answer) {
	key := a.Order.Key
	e := l.entries[key]
	found, expected := stageOfState[a.State]
	read := progress{found, a.Attempt}
	if read != e.latest() {
		l.write(e, "read as %s at attempt %d", found, a.Attempt)
	}
	switch {
	case !expected:
		l.violate(key, "is %s", a.State)
	case found != gone && !a.DueAt.Equal(e.dueAt):
		l.violate(key, "is due at %s, not %s", a.DueAt, e.dueAt)
	case !e.explains(found, time.Now()):
		l.violate(key, "is %s, for no cause", found)
	case read.before(e.kept):
		l.violate(key, "has gone back from %s at attempt %d to %s", e.kept.stage, e.kept.attempt, found)
	case l.auditing:
		e.audit(read)
	case found >= completed:
		// A reading of a start is left out, since it may come before the handler's own report.
		l.tell(e, read)
	}
}

// audit takes what is on the disk as the truth. An order that has left no trace there excuses nothing from now on.
func (e *entry) audit(read progress) {
	e.kept, e.audited = read, true
	if read.stage != gone {
		e.eraseAskedAt, e.erased = time.Time{}, false
	}
	if read.stage < cancelled {
		e.cancelAskedAt = time.Time{}
	}
	if read.stage < completed {
		e.firstRunAt = time.Time{}
	}
}

// noteCut is called once the node's last report has been heard. It decides what must have survived.
func (l *ledger) noteCut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		for _, n := range e.told {
			if l.beats-n.beat >= l.beatsAtRisk {
				e.kept = n.progress
				l.kept[n.stage]++
			}
		}
		e.told, e.lastAttempt = nil, 0
	}
	l.cuts++
	l.auditing = true
}

// keys returns those whose entries match, in order.
func (l *ledger) keys(match func(*entry) bool) (keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, e := range l.entries {
		if match(e) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// accuse records a violation that only the caller can see.
func (l *ledger) accuse(keys []string, problem string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		l.violate(key, "%s", problem)
	}
}

// tally returns how much news of each stage has been held to survive a cut, and how many handlers have begun.
func (l *ledger) tally() (kept map[stage]int, runs int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.kept), l.runs
}
