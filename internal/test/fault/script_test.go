//go:build fault && linux

package fault

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	// maxCommands keeps a key well within what a timeline remembers.
	maxCommands = 6
	year        = 365 * 24 * time.Hour
	// bufferFiller overfills a NATS client's buffer, so that the call itself writes to the socket and sees it fail.
	bufferFiller = 40 << 10
	bulkyPayload = 240 << 10
)

type verb string

const (
	replace     verb = "replace"
	add         verb = "add"
	keep        verb = "keep"
	cancelKey   verb = "cancel"
	cancelOne   verb = "cancel by id"
	reschedule  verb = "reschedule"
	retryParked verb = "retry"
	compensate  verb = "compensate"
	erase       verb = "erase"
	declare     verb = "declare"
	skip        verb = "skip"
	trigger     verb = "debounce"
	label       verb = "schedule with labels"
	cancelAll   verb = "cancel all"
	eraseAll    verb = "erase all"
	addItem     verb = "add an item"
	withdraw    verb = "withdraw"
	sequence    verb = "sequence"
	countdown   verb = "schedule a countdown"
	pause       verb = "pause"
	resume      verb = "resume"
)

// command is one thing that a user asks of a key. A schedule's place among the key's commands names its action.
type command struct {
	verb        verb
	stamp, send time.Time
	// due belongs to a schedule, a trigger, a reschedule or a skip, and task to whatever has a payload.
	due  time.Time
	task task
	// length is that of a pause, or the time from one step of a sequence to the next.
	length time.Duration
	// force belongs to a cancel or a retry, and seal to a cancel.
	force, seal bool
	// stamped says that an erase names its stamp. Every other command that can have a stamp does.
	stamped bool
	// tenant is the one that a command on a modelled key names, if any.
	tenant string
	// target is the action of a command that takes an id.
	target int
	// unmatched says that a cancel-all or an erase-all does not select the action.
	unmatched bool

	client int
	// patience is the deadline of each try.
	patience time.Duration
	tries    int
}

func (c command) schedules() bool { return c.verb == replace || c.verb == add || c.verb == keep }

func actionID(key string, place int) string { return key + "/" + strconv.Itoa(place) }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// plan adds a command to a key's script, and gives it a client and a deadline.
func (k *key) plan(r *rand.Rand, c command) {
	place := len(k.commands)
	c.client, c.patience, c.tries = r.IntN(clientCount), 15*time.Second, 4
	if r.IntN(4) == 0 {
		c.patience, c.tries = time.Second, 1+r.IntN(3) // Some of these stay in doubt for good.
	}
	if c.stamp.IsZero() {
		c.stamp = c.send
	}
	// The nanoseconds keep a key's times distinct.
	c.stamp = c.stamp.Truncate(time.Microsecond).Add(time.Duration(place))
	c.due = c.due.Truncate(time.Microsecond).Add(time.Duration(maxCommands + place))
	if c.schedules() {
		c.task.ID, c.tenant = actionID(k.name, place), cmp.Or(c.tenant, k.tenant())
	}
	k.commands = append(k.commands, c)
}

// nearScript makes a key whose actions fire within seconds. After the first schedule, each command is
// aimed at a fire time or at another command. On one key in three, an operator's commands join the user's.
func nearScript(r *rand.Rand, k *key, start time.Time, eraseShare float64) {
	verbs := []verb{replace, replace, replace, add, add, keep, cancelKey, cancelKey, cancelKey, cancelOne}
	operated := r.IntN(3) == 0
	if operated {
		verbs = []verb{replace, add, add, cancelKey, cancelKey, cancelOne, reschedule, reschedule, compensate, erase}
		k.kind = pick(r, plainKind, undoKind)
	}
	var schedules []int
	for count := 1 + r.IntN(maxCommands); len(k.commands) < count; {
		place := len(k.commands)
		c := command{verb: replace, send: start}
		if place > 0 {
			c.verb, c.target = pick(r, verbs...), pick(r, schedules...)
			c.stamp, c.send = aim(r, k.commands[c.target].due, k.commands[place-1])
			if c.verb == erase && r.Float64() >= eraseShare {
				c.verb = cancelKey
			}
		}
		c.due = c.send.Add(between(r, 50*time.Millisecond, 2*time.Second))
		switch {
		case c.schedules():
			if place == 0 && r.IntN(8) == 0 {
				c.due = c.send.Add(between(r, 17*time.Second, 20*time.Second)) // This far ahead, a timer goes through TIMERS.
			}
			c.task = newTask(r)
			c.task.GivesUp = operated && place+1 < count && r.IntN(5) == 0
			schedules = append(schedules, place)
		case c.verb == cancelKey || c.verb == cancelOne:
			c.force = operated && r.IntN(2) == 0
		case c.verb == erase:
			c.stamped = r.IntN(2) == 0
		case c.verb == reschedule:
			c.stamp, c.send = time.Time{}, c.send.Add(-between(r, 0, 50*time.Millisecond))
		case c.verb == compensate && r.IntN(2) == 0:
			// It makes a settled action live again, just as that is forgotten.
			c.stamp, c.send = time.Time{}, c.send.Add(retention+between(r, -200*time.Millisecond, 200*time.Millisecond))
		}
		if k.plan(r, c); c.task.GivesUp {
			// Some stay parked for longer than the retention.
			wait := c.task.Takes + pick(r, 50*time.Millisecond, time.Second, retention+5*time.Second)
			k.plan(r, command{verb: retryParked, target: place, send: c.due.Add(wait), force: r.IntN(2) == 0})
		}
	}
}

func aim(r *rand.Rand, due time.Time, previous command) (stamp, send time.Time) {
	const ms = time.Millisecond
	switch r.IntN(4) {
	case 0: // It races another command.
		return previous.stamp.Add(between(r, -ms, ms)), previous.send
	case 1: // It is issued on either side of the fire time.
		send = due.Add(between(r, -50*ms, 100*ms))
		return send, send
	default: // It is issued in time, and races the start.
		return due.Add(-between(r, 5*ms, 40*ms)), due.Add(between(r, -5*ms, 20*ms))
	}
}

func newTask(r *rand.Rand) task {
	t := task{Takes: between(r, 0, 20*time.Millisecond), FailsFirst: r.IntN(50) == 0}
	switch n := r.IntN(100); {
	case n == 0:
		t.Takes = lease + time.Second
	case n < 20:
		t.Takes = between(r, 100*time.Millisecond, time.Second)
	}
	if r.IntN(100) == 0 {
		t.Size = bufferFiller
	}
	return t
}

// farScript makes a key whose action waits for years, so that the cleaner must carry it.
// A third of them get another command at about the time of a carry.
func farScript(r *rand.Rand, k *key, start time.Time) {
	k.plan(r, command{verb: replace, send: start, due: start.Add(between(r, year, 50*year)), task: task{Size: r.IntN(2 << 10)}})
	if r.IntN(50) == 0 {
		k.commands[0].task.Size = bufferFiller
	}
	if r.IntN(3) != 0 {
		return
	}
	c := command{verb: pick(r, add, add, cancelKey, cancelKey, reschedule, reschedule, reschedule, erase), send: start.Add(between(r, retention, 2*retention))}
	c.due = c.send.Add(pick(r, time.Second, year))
	k.plan(r, c)
}

// bulkyScript makes a key that fills the log and soon settles. Its schedule and its cancel often lie
// in different blocks. If the first ever outlives the second, the action waits again, or runs.
func bulkyScript(r *rand.Rand, k *key, start time.Time) {
	k.plan(r, command{verb: replace, send: start, due: start.Add(pick(r, 5*time.Second, year)), task: task{Size: bulkyPayload}})
	c := command{verb: cancelKey, send: start.Add(between(r, time.Second, 4*time.Second))}
	if r.IntN(50) == 0 {
		c.verb = erase // They are few, as the broker rewrites a whole block for each record.
	}
	k.plan(r, c)
	// One that is left waiting would hold its block, or be copied again and again.
	k.commands[1].patience, k.commands[1].tries = 15*time.Second, 4
}
