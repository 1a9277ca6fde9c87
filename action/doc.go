// Package action holds the states, events, commands and rules of Unless.
//
// It is pure: [Decide] takes a timeline, a command and the time, and returns
// events. There is no I/O, clock or goroutine here. Programs meet this package
// in results and histories; they give commands through package scheduler.
package action
