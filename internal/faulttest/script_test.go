//go:build fault && linux

package faulttest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// maxCommands keeps a key well within what a timeline remembers.
const maxCommands = 6

// padding overfills a NATS client's buffer, so that the call itself writes to the socket and sees it fail.
var padding = strings.Repeat("x", 40<<10)

type verb string

const (
	replace   verb = "replace"
	add       verb = "add"
	keep      verb = "keep"
	cancelKey verb = "cancel"
	cancelOne verb = "cancel by id"
)

// command is one thing that a user asks of a key. A schedule's place among the key's commands names its action.
type command struct {
	verb        verb
	stamp, send time.Time
	// due and task belong to a schedule, and target to a cancel by id.
	due    time.Time
	task   task
	target int

	client int
	// patience is the deadline of each try.
	patience time.Duration
	tries    int
}

func (c command) schedules() bool { return c.verb != cancelKey && c.verb != cancelOne }

func actionID(key string, place int) string { return fmt.Sprint(key, "/", place) }

// script returns a key's commands. Seed and number decide them, apart from the start.
// After the first schedule, each is aimed at a fire time or at another command.
func script(seed uint64, number int, start time.Time) *key {
	r := rand.New(rand.NewPCG(seed, uint64(number)))
	k := &key{name: fmt.Sprint("k", number)}
	var schedules []int
	for place := range 1 + r.IntN(maxCommands) {
		c := command{verb: replace, stamp: start, send: start, client: r.IntN(clientCount), patience: 15 * time.Second, tries: 4}
		if r.IntN(4) == 0 {
			c.patience, c.tries = time.Second, 1+r.IntN(3) // Some of these stay in doubt for good.
		}
		if place > 0 {
			verbs := []verb{replace, replace, replace, add, add, keep, cancelKey, cancelKey, cancelKey, cancelOne}
			c.verb, c.target = verbs[r.IntN(len(verbs))], schedules[r.IntN(len(schedules))]
			c.stamp, c.send = aim(r, k.commands[c.target].due, k.commands[place-1])
		}
		// The nanoseconds keep a key's times distinct.
		c.stamp = c.stamp.Truncate(time.Microsecond).Add(time.Duration(place))
		if c.schedules() {
			lead := between(r, 50*time.Millisecond, 2*time.Second)
			if place == 0 && r.IntN(8) == 0 {
				lead = between(r, 17*time.Second, 20*time.Second) // This far ahead, a timer goes through TIMERS.
			}
			c.due = c.send.Add(lead).Truncate(time.Microsecond).Add(time.Duration(maxCommands + place))
			c.task = newTask(r, actionID(k.name, place))
			schedules = append(schedules, place)
		}
		k.commands = append(k.commands, c)
	}
	return k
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

func newTask(r *rand.Rand, id string) task {
	t := task{ID: id, Takes: between(r, 0, 20*time.Millisecond), FailsFirst: r.IntN(50) == 0}
	switch n := r.IntN(100); {
	case n == 0:
		t.Takes = lease + time.Second
	case n < 20:
		t.Takes = between(r, 100*time.Millisecond, time.Second)
	}
	if r.IntN(100) == 0 {
		t.Padding = padding
	}
	return t
}
