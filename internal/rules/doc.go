// Package rules decides the commands of one key. It is pure: [Decide] takes a timeline, a command
// and the time, and returns events. There is no I/O, clock or goroutine here.
package rules
